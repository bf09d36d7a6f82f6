// Mutual TLS for a MemoryMachine: the listener's settings, and libssl clients that read and write memory.
#pragma once
#include "ctl/support/authority.hpp"
#include "memory_machine.hpp"

namespace ternmq::bench {

class MemoryTls {
 public:
  MemoryTls() {
    const ctl::Credential device = ctl::issue({.name = "device-0000000"}, &authority_);
    ctl::require(SSL_CTX_use_certificate(context_.get(), device.certificate.get()) == 1 &&
                 SSL_CTX_use_PrivateKey(context_.get(), device.key.get()) == 1 &&
                 SSL_CTX_set1_groups_list(context_.get(), "X25519") == 1);
  }

  [[nodiscard]] config::Listener listener() const {
    const ctl::Credential server = ctl::issue({.purpose = ctl::Purpose::server, .name = "broker"}, &authority_);
    return {.certificate = {"server.crt", server.certificate_pem()},
            .key = {"server.key", server.key_pem()},
            .client_ca = {"ca.crt", authority_.certificate_pem()},
            .require_certificate = true};
  }

  [[nodiscard]] tls::Owned<SSL> make_client() const {
    tls::Owned<SSL> ssl(SSL_new(context_.get()));
    SSL_set_bio(ssl.get(), BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
    SSL_set_connect_state(ssl.get());
    return ssl;
  }

  static void feed(SSL& ssl, Bytes records) {
    BIO_write(SSL_get_rbio(&ssl), records.data(), static_cast<int>(records.size()));
  }

  static void write(SSL& ssl, Bytes plaintext) {
    ctl::require(SSL_write(&ssl, plaintext.data(), static_cast<int>(plaintext.size())) > 0);
  }

  static std::string take_records(SSL& ssl) {
    std::string records = tls::text_of(*SSL_get_wbio(&ssl));
    BIO_reset(SSL_get_wbio(&ssl));
    return records;
  }

 private:
  ctl::Credential authority_ = ctl::issue({.purpose = ctl::Purpose::authority, .name = "fleet"}, nullptr);
  tls::Owned<SSL_CTX> context_{SSL_CTX_new(TLS_client_method())};
};

}  // namespace ternmq::bench
