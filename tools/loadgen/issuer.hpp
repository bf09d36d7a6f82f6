// Makes a P-256 key and a certificate for each connection, at a fraction of a handshake's cost.
#pragma once
#include <string>

#include "ctl/support/authority.hpp"

namespace ternmq::load {

// One for each thread. Failures are exceptions.
class Issuer {
 public:
  Issuer(const std::string& ca_file, const std::string& ca_key_file, config::Role role);

  ctl::Credential issue(const std::string& name);

 private:
  ctl::Credential authority_;
  // Rewritten and signed again for each name: OpenSSL 3.0 takes a millisecond to put a key into a new certificate.
  tls::Owned<X509> template_;
  tls::Owned<EVP_PKEY_CTX> key_maker_;
};

}  // namespace ternmq::load
