#include "tls/openssl_crypto.hpp"

#include <openssl/rand.h>

#include "base/assert.hpp"
#include "tls/contexts.hpp"
#include "tls/password.hpp"
#include "tls/ssl_channel.hpp"

namespace ternmq::tls {
namespace {

class OpensslCrypto final : public Crypto {
 public:
  OpensslCrypto(const Contexts& contexts, bool (*has_room)()) : contexts_(contexts), has_room_(has_room) {}

  void fill_random(MutableBytes out) override {
    TERNMQ_ASSERT(RAND_bytes(out.data(), static_cast<int>(out.size())) == 1);
  }

  bool password_matches(const config::PasswordHash& hash, Bytes password) override {
    const auto digest = hash_password(hash, password);
    return digest && CRYPTO_memcmp(digest->data(), hash.digest.data(), digest->size()) == 0;
  }

  std::unique_ptr<TlsChannel> accept(ListenerIndex listener, WallTime now) override {
    if (has_room_ != nullptr && !has_room_()) {
      return nullptr;
    }
    return SslChannel::create(contexts_.context(listener), contexts_.bio_method(), now,
                              contexts_.listener(listener).identity_from);
  }

  TlsProgress shake_hands(std::unique_ptr<TlsChannel>& channel, Bytes wire, Buffer& reply, TlsPeer& peer) override {
    auto& handshake = static_cast<SslChannel&>(*channel);
    TlsProgress progress = handshake.shake_hands(wire, reply);
    if (progress.status != TlsProgress::Status::established) {
      return progress;
    }
    peer = handshake.peer();
    if (handshake.is_tls13()) {
      auto records = handshake.hand_over(aead_);
      if (records == nullptr) {
        return {.status = TlsProgress::Status::failed, .failure = "the TLS keys could not be taken over"};
      }
      channel = std::move(records);
    }
    return progress;
  }

  TlsProgress open(TlsChannel& channel, Bytes wire, Buffer& plaintext, Buffer& reply) override {
    return ours(channel).open(aead_, wire, plaintext, reply);
  }
  bool seal(TlsChannel& channel, Bytes plaintext, Buffer& wire) override {
    return ours(channel).seal(aead_, plaintext, wire);
  }
  void seal_close_notify(TlsChannel& channel, Buffer& wire) override { ours(channel).seal_close_notify(aead_, wire); }
  void release(TlsChannel& channel) override { ours(channel).release(aead_); }

 private:
  static Channel& ours(TlsChannel& channel) { return static_cast<Channel&>(channel); }

  const Contexts& contexts_;
  bool (*has_room_)();
  Aead aead_;
};

}  // namespace

std::unique_ptr<Crypto> make_crypto(const Contexts& contexts, bool (*has_room)()) {
  return std::make_unique<OpensslCrypto>(contexts, has_room);
}

}  // namespace ternmq::tls
