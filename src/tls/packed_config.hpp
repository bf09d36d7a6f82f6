// Opens the configuration that an image carries.
#pragma once
#include <expected>
#include <string>

#include "config/model/config.hpp"

namespace ternmq::tls {

struct PackedConfig {
  config::Config config;
  std::string fingerprint;  // 64 hex digits.
  bool is_development = false;
  std::string signer;  // The Ed25519 public key as 64 hex digits. Empty if unsigned.
};

// The error completes the sentence "refusing to serve: ...". The result borrows nothing, and has a reachable listener.
// Whether the signer is trusted, and whether the keys fit the certificates, is for the caller and Contexts to say.
[[nodiscard]] std::expected<PackedConfig, std::string> open_packed_config(Bytes bytes);

// Whether any certificate in it is the CA that scripts/run makes, or was issued by that CA.
[[nodiscard]] bool has_development_certificate(const config::Config& config);

}  // namespace ternmq::tls
