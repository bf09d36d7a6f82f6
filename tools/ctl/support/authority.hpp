// Makes keys and certificates. Failures are exceptions.
#pragma once
#include <chrono>
#include <string>
#include <vector>

#include "config/model/policy.hpp"
#include "tls/crypto/openssl.hpp"

namespace ternmq::ctl {

enum class KeyType : std::uint8_t { ecdsa, ed25519, rsa };
enum class Purpose : std::uint8_t { authority, server, client };

struct Request {
  Purpose purpose = Purpose::client;
  std::string name;
  config::Role role = config::Role::device;
  std::vector<std::string> hosts;  // A server's names and addresses.
  KeyType key_type = KeyType::ecdsa;
  std::chrono::days validity{825};
};

// Throws OpenSSL's error unless a call succeeded.
void require(bool succeeded);

std::string private_key_pem(const EVP_PKEY& key);

struct Credential {
  tls::Owned<X509> certificate;
  tls::Owned<EVP_PKEY> key;

  [[nodiscard]] std::string certificate_pem() const;
  [[nodiscard]] std::string key_pem() const { return private_key_pem(*key); }
};

// Without an issuer, the certificate signs itself.
Credential issue(const Request& request, const Credential* issuer);
void sign(X509& certificate, EVP_PKEY& key);

}  // namespace ternmq::ctl
