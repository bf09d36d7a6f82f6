// A listener's Crypto with no broker around it, and libssl as its client.
#pragma once
#include <functional>

#include "support/certificates.hpp"
#include "tls/channel/contexts.hpp"
#include "tls/openssl_crypto.hpp"

namespace ternmq::test {

class Rig {
 public:
  static constexpr TicketSecrets first_secrets{{{2}, {1}}};

  struct Outcome {
    std::string failure;
    TlsPeer peer;
    tls::Owned<SSL_SESSION> ticket;
  };

  // Two rigs are like one broker before and after a reload, if `change` alters what the reload would.
  explicit Rig(OSSL_LIB_CTX* library, const std::function<void(config::Config&)>& change = {})
      : config_(make_config(change)), contexts_(config_, report_, library) {
    SSL_CTX_set_security_level(clients_.get(), 0);
    SSL_CTX_set1_groups_list(clients_.get(), "X25519:P-256");
  }

  // Threads may share the rig, if each has a Crypto of its own.
  [[nodiscard]] std::unique_ptr<Crypto> make_crypto() const {
    std::unique_ptr<Crypto> crypto = tls::make_crypto(contexts_);
    crypto->use_ticket_secrets(first_secrets);
    return crypto;
  }
  void use_ticket_secrets(const TicketSecrets& secrets) { crypto_->use_ticket_secrets(secrets); }
  void note_connections(std::size_t count) { crypto_->note_connections(count); }
  [[nodiscard]] std::uint64_t verified_chains() const { return contexts_.verified_chains().misses(); }

  Outcome connect(const std::function<void(SSL*)>& prepare) { return connect(*crypto_, prepare); }

  Outcome connect(Crypto& crypto, const std::function<void(SSL*)>& prepare) const {
    const tls::Owned<SSL> client(SSL_new(clients_.get()));
    SSL_set_bio(client.get(), BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
    SSL_set_connect_state(client.get());
    prepare(client.get());
    std::unique_ptr<TlsChannel> channel = crypto.accept(0, now);
    Outcome outcome{.failure = "the client gave up"};
    for (int flight = 0; flight < 3; ++flight) {
      SSL_do_handshake(client.get());
      const std::string wire = tls::text_of(*SSL_get_wbio(client.get()));
      BIO_reset(SSL_get_wbio(client.get()));
      Buffer reply;
      const TlsProgress progress = crypto.advance_handshake(channel, to_bytes(wire), reply, outcome.peer);
      BIO_write(SSL_get_rbio(client.get()), reply.bytes().data(), static_cast<int>(reply.size()));
      if (progress.status != TlsProgress::Status::open) {
        outcome.failure = progress.failure;
        break;
      }
    }
    char none = 0;
    SSL_read(client.get(), &none, 1);
    SSL_set_shutdown(client.get(), SSL_SENT_SHUTDOWN);  // Or else libssl spoils the ticket.
    outcome.ticket.reset(SSL_get1_session(client.get()));
    crypto.release(*channel);
    ERR_clear_error();
    return outcome;
  }

  WallTime now{std::chrono::seconds(std::time(nullptr))};

 private:
  static config::Config make_config(const std::function<void(config::Config&)>& change) {
    Files files = with_server_files({});
    config::Config config{.listeners = {{.certificate = {"server.crt", files["server.crt"]},
                                         .key = {"server.key", files["server.key"]},
                                         .client_ca = {"ca.crt", files["ca.crt"]},
                                         .allow_tls12 = true,
                                         .require_certificate = true}}};
    if (change) {
      change(config);
    }
    return config;
  }

  config::Config config_;
  config::Report report_;
  tls::Contexts contexts_;
  std::unique_ptr<Crypto> crypto_ = make_crypto();
  tls::Owned<SSL_CTX> clients_{SSL_CTX_new(TLS_client_method())};
};

}  // namespace ternmq::test
