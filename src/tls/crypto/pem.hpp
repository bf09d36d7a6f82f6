// Reads certificates and keys from PEM text, and private keys, certificates and CRLs from DER and PKCS #12 too.
#pragma once
#include <expected>
#include <string>
#include <string_view>
#include <vector>

#include "tls/crypto/openssl.hpp"

namespace ternmq::tls {

// An error completes the sentence "the file ...". There is at least one certificate on success.
[[nodiscard]] std::expected<std::vector<Owned<X509>>, std::string> read_certificates(std::string_view content);
[[nodiscard]] std::expected<Owned<EVP_PKEY>, std::string> read_private_key(std::string_view content);
[[nodiscard]] std::expected<std::vector<Owned<X509_CRL>>, std::string> read_revocation_lists(std::string_view content);
[[nodiscard]] std::expected<std::vector<Owned<EVP_PKEY>>, std::string> read_public_keys(std::string_view pem);
// A private key will do too.
[[nodiscard]] std::expected<Owned<EVP_PKEY>, std::string> read_public_key(std::string_view pem);

}  // namespace ternmq::tls
