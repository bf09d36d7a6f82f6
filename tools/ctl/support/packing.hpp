// Turns a configuration into a blob, and handles the keys that sign it. Failures are exceptions.
#pragma once
#include <string>

#include "config/blob/blob.hpp"
#include "tls/crypto/openssl.hpp"

namespace ternmq::ctl {

struct PackOptions {
  bool is_development = false;
  EVP_PKEY* signing_key = nullptr;  // Ed25519.
};

// Runs the checks that the unikernel makes at boot after it has parsed or unpacked a configuration.
void check_for_boot(const config::Config& config, const config::Source& whole, config::Report& report);

// The configuration must have passed `check_for_boot`.
config::Blob pack(config::Config config, const PackOptions& options);

// For both, the key must be Ed25519.
config::PublicKey public_key_of(const EVP_PKEY& key);
config::Signature sign(EVP_PKEY& key, Bytes message);

}  // namespace ternmq::ctl
