// The broker's Crypto, on OpenSSL.
#pragma once
#include <map>
#include <memory>
#include <optional>

#include "platform/crypto.hpp"
#include "tls/channel/ticket_keys.hpp"
#include "tls/crypto/aead.hpp"

namespace ternmq::tls {

class Contexts;

class OpensslCrypto : public Crypto {
 public:
  // The contexts must outlive it, or last until `use` replaces them. A handshake needs some 50 KiB: a machine that can
  // run out of memory says through `has_room` whether one may begin.
  explicit OpensslCrypto(const Contexts& contexts, bool (*has_room)() = nullptr)
      : contexts_(&contexts), has_room_(has_room) {}

  void use(SharedSetup setup) override;
  void use_ticket_secrets(const TicketSecrets& secrets) override;
  void fill_random(MutableBytes out) override;
  std::optional<config::Fingerprint> sha256(Bytes bytes) override;
  std::array<std::uint8_t, 20> sha1(Bytes bytes) override;
  bool is_valid(const config::Signature& signature, Bytes message) override;
  bool password_matches(const config::PasswordHash& hash, Bytes password) override;
  std::optional<config::PasswordHash> hash_new_password(Bytes password) override;
  std::expected<Claims, std::string> check_token(ListenerIndex listener, std::string_view token, WallTime now) override;

  void note_connections(std::size_t count) override;
  std::unique_ptr<TlsChannel> accept(ListenerIndex listener, WallTime now) override;
  std::unique_ptr<TlsChannel> connect(std::size_t bridge, const std::string& host, WallTime now) override;
  TlsProgress advance_handshake(std::unique_ptr<TlsChannel>& channel, Bytes wire, Buffer& reply,
                                TlsPeer& peer) override;
  TlsProgress open(TlsChannel& channel, Bytes wire, Buffer& plaintext, Buffer& reply) override;
  bool seal(TlsChannel& channel, Bytes plaintext, Buffer& wire) override;
  void seal_close_notify(TlsChannel& channel, Buffer& wire) override;
  void release(TlsChannel& channel) override;

 private:
  SharedSetup setup_;
  const Contexts* contexts_;
  bool (*has_room_)();
  std::optional<TicketSecrets> ticket_secrets_;
  std::map<ListenerIndex, TicketKeys> ticket_keys_;  // Each is derived when it is first needed.
  Aead aead_;
};

// One for each shard. The setup must be an OpensslSetup.
std::unique_ptr<Crypto> make_crypto(const Setup& setup, bool (*has_room)() = nullptr);
inline std::unique_ptr<Crypto> make_crypto(const Contexts& contexts, bool (*has_room)() = nullptr) {
  return std::make_unique<OpensslCrypto>(contexts, has_room);
}

}  // namespace ternmq::tls
