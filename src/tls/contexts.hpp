// Each TLS listener's certificates and settings in libssl's form. All shards share them, and so their ticket keys.
#pragma once
#include <vector>

#include "config/config.hpp"
#include "platform/machine.hpp"
#include "tls/lean_library.hpp"
#include "tls/openssl.hpp"

namespace ternmq::tls {

class Contexts : Pinned {
 public:
  // Usable only if this adds no error to the report. The configuration must outlive it.
  Contexts(const config::Config& config, config::Report& report, OSSL_LIB_CTX* library = lean_library());

  [[nodiscard]] SSL_CTX& context(ListenerIndex listener) const { return *contexts_[listener]; }
  [[nodiscard]] const config::Listener& listener(ListenerIndex index) const { return config_.listeners[index]; }
  [[nodiscard]] const BIO_METHOD& bio_method() const { return *bio_method_; }

 private:
  const config::Config& config_;
  Owned<BIO_METHOD> bio_method_;
  std::vector<Owned<SSL_CTX>> contexts_;  // Null for a plain listener.
};

}  // namespace ternmq::tls
