#include "tls/openssl_crypto.hpp"

#include <openssl/rand.h>
#include <openssl/sha.h>

#include "base/assert.hpp"
#include "tls/channel/ssl_channel.hpp"
#include "tls/crypto/blob_crypto.hpp"
#include "tls/crypto/password.hpp"
#include "tls/openssl_setup.hpp"

namespace ternmq::tls {
namespace {

Channel& ours(TlsChannel& channel) { return static_cast<Channel&>(channel); }

}  // namespace

void OpensslCrypto::use(SharedSetup setup) {
  setup_ = std::move(setup);
  contexts_ = &OpensslSetup::contexts_of(*setup_);
  ticket_keys_.clear();
}

void OpensslCrypto::use_ticket_secrets(const TicketSecrets& secrets) {
  ticket_secrets_ = secrets;
  ticket_keys_.clear();
}

void OpensslCrypto::fill_random(MutableBytes out) {
  TERNMQ_ASSERT(RAND_bytes(out.data(), static_cast<int>(out.size())) == 1);
}

std::optional<config::Fingerprint> OpensslCrypto::sha256(Bytes bytes) { return OpensslBlobCrypto().sha256(bytes); }

std::array<std::uint8_t, 20> OpensslCrypto::sha1(Bytes bytes) {
  std::array<std::uint8_t, 20> digest{};
  SHA1(bytes.data(), bytes.size(), digest.data());
  return digest;
}

bool OpensslCrypto::is_valid(const config::Signature& signature, Bytes message) {
  return OpensslBlobCrypto().is_valid(signature, message);
}

bool OpensslCrypto::password_matches(const config::PasswordHash& hash, Bytes password) {
  const auto digest = hash_password(hash, password);
  return digest && CRYPTO_memcmp(digest->data(), hash.digest.data(), digest->size()) == 0;
}

std::optional<config::PasswordHash> OpensslCrypto::hash_new_password(Bytes password) {
  return tls::hash_new_password(password);
}

std::expected<Claims, std::string> OpensslCrypto::check_token(ListenerIndex listener, std::string_view token,
                                                              WallTime now) {
  return contexts_->token_keys(listener).check(contexts_->listener(listener), token, now);
}

void OpensslCrypto::note_connections(std::size_t count) { contexts_->verified_chains().note_connections(count); }

std::unique_ptr<TlsChannel> OpensslCrypto::accept(ListenerIndex listener, WallTime now) {
  if (has_room_ != nullptr && !has_room_()) {
    return nullptr;
  }
  return SslChannel::create(contexts_->context(listener), now, listener, contexts_->listener(listener).identity_from,
                            contexts_->dialect());
}

std::unique_ptr<TlsChannel> OpensslCrypto::connect(std::size_t bridge, const std::string& host, WallTime now) {
  auto channel = SslChannel::create(contexts_->bridge_context(bridge), now, {}, {}, contexts_->dialect());
  return channel != nullptr && channel->become_client(host, contexts_->bridge(bridge)) ? std::move(channel) : nullptr;
}

TlsProgress OpensslCrypto::advance_handshake(std::unique_ptr<TlsChannel>& channel, Bytes wire, Buffer& reply,
                                             TlsPeer& peer) {
  auto& handshake = static_cast<SslChannel&>(*channel);
  // A bridge's channel stays with libssl, which handles the server's session tickets.
  if (handshake.is_client()) {
    return handshake.advance_handshake(wire, reply, nullptr);
  }
  TERNMQ_ASSERT(ticket_secrets_.has_value());
  const ListenerIndex listener = handshake.listener();
  const TicketKeys& keys =
      ticket_keys_.try_emplace(listener, *ticket_secrets_, contexts_->listener(listener)).first->second;
  const SslChannel::Server server{contexts_->trust(listener), contexts_->verified_chains(), keys,
                                  contexts_->pre_shared_keys(listener)};
  TlsProgress progress = handshake.advance_handshake(wire, reply, &server);
  if (!keys.is_usable()) {
    ticket_keys_.erase(listener);
  }
  if (progress.status != TlsProgress::Status::established) {
    return progress;
  }
  peer = handshake.peer();
  if (handshake.is_tls13()) {
    auto records = handshake.hand_over(aead_);
    if (records == nullptr) {
      return {.status = TlsProgress::Status::failed, .failure = "the TLS record layer could not be set up"};
    }
    channel = std::move(records);
  }
  return progress;
}

TlsProgress OpensslCrypto::open(TlsChannel& channel, Bytes wire, Buffer& plaintext, Buffer& reply) {
  return ours(channel).open(aead_, wire, plaintext, reply);
}

bool OpensslCrypto::seal(TlsChannel& channel, Bytes plaintext, Buffer& wire) {
  return ours(channel).seal(aead_, plaintext, wire);
}

void OpensslCrypto::seal_close_notify(TlsChannel& channel, Buffer& wire) {
  ours(channel).seal_close_notify(aead_, wire);
}

void OpensslCrypto::release(TlsChannel& channel) { ours(channel).release(aead_); }

std::unique_ptr<Crypto> make_crypto(const Setup& setup, bool (*has_room)()) {
  return make_crypto(OpensslSetup::contexts_of(setup), has_room);
}

}  // namespace ternmq::tls
