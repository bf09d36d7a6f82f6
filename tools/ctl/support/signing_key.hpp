// The Ed25519 keys that sign configurations, as files and as text. Failures are exceptions.
#pragma once
#include <string>

#include "tls/crypto/openssl.hpp"

namespace ternmq::ctl {

tls::Owned<EVP_PKEY> read_signing_key(const std::string& path);

// Takes 64 hex digits or the name of a PEM file, and gives the digits in lower case.
std::string read_signer(const std::string& digits_or_path);

}  // namespace ternmq::ctl
