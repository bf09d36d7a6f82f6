// A connection that libssl handles: every handshake, and the whole life of a TLS 1.2 connection or a bridge.
#pragma once
#include <memory>
#include <string>

#include "config/model/config.hpp"
#include "config/validate/psk_file.hpp"
#include "tls/auth/verified_chains.hpp"
#include "tls/channel/channel.hpp"
#include "tls/channel/ticket.hpp"
#include "tls/channel/ticket_keys.hpp"

namespace ternmq::tls {

class SslChannel final : public Channel {
 public:
  // What a listener's handshake uses. It is passed to each step, since a reload may come between two.
  struct Server {
    const Trust& trust;
    VerifiedChains& verified_chains;
    const TicketKeys& ticket_keys;
    const config::PreSharedKeys& pre_shared_keys;
  };

  // Installs the callbacks that channels rely on.
  static void prepare(SSL_CTX& context);
  static void prepare_for_pre_shared_keys(SSL_CTX& context);
  // Null if libssl is out of memory.
  static std::unique_ptr<SslChannel> create(SSL_CTX& context, WallTime now, ListenerIndex listener,
                                            config::IdentityFrom identity_from, config::Dialect dialect);
  // Before the handshake.
  [[nodiscard]] bool become_client(const std::string& host, const config::Bridge& bridge);
  [[nodiscard]] bool is_client() const { return SSL_is_server(ssl_.get()) == 0; }
  [[nodiscard]] ListenerIndex listener() const { return listener_; }

  // `server` is null for a client.
  TlsProgress advance_handshake(Bytes wire, Buffer& reply, const Server* server);
  [[nodiscard]] TlsPeer peer() const;
  [[nodiscard]] bool is_tls13() const { return SSL_version(ssl_.get()) == TLS1_3_VERSION; }
  // After a TLS 1.3 handshake: the record layer that takes over. Null on failure.
  [[nodiscard]] std::unique_ptr<Channel> hand_over(Aead& aead) const;

  TlsProgress open(Aead& aead, Bytes wire, Buffer& plaintext, Buffer& reply) override;
  [[nodiscard]] bool seal(Aead& aead, Bytes plaintext, Buffer& wire) override;
  void seal_close_notify(Aead& aead, Buffer& wire) override;
  void release(Aead& /*aead*/) override {}

 private:
  struct Callbacks;

  struct Secret : ternmq::Pinned {
    std::array<std::uint8_t, 48> bytes{};
    std::size_t size = 0;
    ~Secret() { OPENSSL_cleanse(bytes.data(), bytes.size()); }
  };

  // Read from the TLS session if it has the data, or else built from the verified chain.
  [[nodiscard]] TicketData ticket_data() const;
  [[nodiscard]] bool may_resume(const TicketData& client) const;
  void lend(Bytes in, Buffer& out);
  TlsProgress progress_after(int result, std::size_t offered);

  Owned<SSL> ssl_;
  Bytes in_;  // These three are valid only during a call.
  Buffer* out_ = nullptr;
  const Server* server_ = nullptr;
  WallTime now_;
  Secret client_secret_;
  Secret server_secret_;
  std::uint64_t records_under_server_secret_ = 0;
  std::string refusal_;  // The error message, if a certificate or the identity of a pre-shared key was refused.
  std::unique_ptr<const config::PreSharedKeys::value_type> psk_;  // The one in use, with its identity.
  ListenerIndex listener_ = 0;
  config::IdentityFrom identity_from_ = config::IdentityFrom::common_name;
  config::Dialect dialect_ = config::Dialect::ternmq;
  bool has_read_ = false;
  bool has_failed_ = false;
};

}  // namespace ternmq::tls
