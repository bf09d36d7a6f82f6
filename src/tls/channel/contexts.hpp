// Each listener's and bridge's keys and settings in libssl's form. All shards share them.
#pragma once
#include <vector>

#include "config/model/config.hpp"
#include "config/validate/psk_file.hpp"
#include "tls/auth/jwt.hpp"
#include "tls/auth/verified_chains.hpp"
#include "tls/crypto/minimal_libctx.hpp"

namespace ternmq::tls {

class Contexts : Pinned {
 public:
  // Usable only if this adds no error to the report. The configuration must outlive it.
  Contexts(const config::Config& config, config::Report& report, OSSL_LIB_CTX* library = minimal_libctx());

  [[nodiscard]] SSL_CTX& context(ListenerIndex listener) const { return *listeners_[listener].context; }
  [[nodiscard]] const Trust& trust(std::size_t listener) const { return listeners_[listener].trust; }
  [[nodiscard]] const TokenKeys& token_keys(ListenerIndex listener) const { return listeners_[listener].token_keys; }
  [[nodiscard]] const config::PreSharedKeys& pre_shared_keys(ListenerIndex listener) const {
    return listeners_[listener].pre_shared_keys;
  }
  [[nodiscard]] config::Dialect dialect() const { return config_.dialect; }
  [[nodiscard]] const config::Listener& listener(ListenerIndex index) const { return config_.listeners[index]; }
  [[nodiscard]] SSL_CTX& bridge_context(std::size_t bridge) const { return *bridges_[bridge]; }
  [[nodiscard]] const config::Bridge& bridge(std::size_t index) const { return config_.bridges[index]; }
  [[nodiscard]] const std::vector<Expiry>& expiries() const { return expiries_; }
  // Empty after each reload, so no change of trust can leave a stale entry.
  [[nodiscard]] VerifiedChains& verified_chains() const { return verified_chains_; }

 private:
  struct OfListener {
    Owned<SSL_CTX> context;  // Null for a listener without TLS.
    Trust trust;
    TokenKeys token_keys;
    config::PreSharedKeys pre_shared_keys;
  };

  const config::Config& config_;
  std::vector<OfListener> listeners_;
  std::vector<Owned<SSL_CTX>> bridges_;
  std::vector<Expiry> expiries_;
  mutable VerifiedChains verified_chains_;
};

}  // namespace ternmq::tls
