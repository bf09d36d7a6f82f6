#include "tls/packed_config.hpp"

#include <algorithm>
#include <array>

#include "base/text.hpp"
#include "config/blob/blob_body.hpp"
#include "config/validate/networking.hpp"
#include "tls/crypto/blob_crypto.hpp"
#include "tls/crypto/pem.hpp"

namespace ternmq::tls {
namespace {

constexpr std::string_view development_authority = "ternmq development CA";

bool names_development_authority(const X509_NAME* name) {
  std::array<char, 64> common_name{};
  return X509_NAME_get_text_by_NID(name, NID_commonName, common_name.data(), common_name.size()) > 0 &&
         common_name.data() == development_authority;
}

bool holds_development_certificate(const config::File& file) {
  if (!file.given()) {
    return false;
  }
  const auto certificates = read_certificates(file.content);
  return certificates && std::ranges::any_of(*certificates, [](const Owned<X509>& it) {
           return names_development_authority(X509_get_subject_name(it.get())) ||
                  names_development_authority(X509_get_issuer_name(it.get()));
         });
}

}  // namespace

bool has_development_certificate(const config::Config& config) {
  return std::ranges::any_of(config.listeners, [](const config::Listener& it) {
    return holds_development_certificate(it.certificate) || holds_development_certificate(it.client_ca);
  });
}

std::expected<PackedConfig, std::string> open_packed_config(Bytes bytes) {
  OpensslBlobCrypto crypto;
  const auto blob = config::unseal(bytes, crypto);
  if (!blob) {
    return std::unexpected(blob.error());
  }
  auto config = config::read_body(blob->body, blob->version);
  if (!config) {
    return std::unexpected(config.error());
  }
  config::Report report;
  config::check_listeners_without_host(*config, {}, report);
  if (!report.errors.empty()) {
    return std::unexpected("the configuration is invalid: " + report.errors.front().what);
  }
  // Check the certificates too, since the program that packed them may not have set the flag.
  const bool is_development = blob->is_development || has_development_certificate(*config);
  return PackedConfig{.config = std::move(*config),
                      .fingerprint = to_hex(blob->fingerprint),
                      .is_development = is_development,
                      .signer = blob->signature ? to_hex(blob->signature->signer) : ""};
}

}  // namespace ternmq::tls
