#include "ctl/support/packing.hpp"

#include <openssl/pem.h>

#include "config/blob/blob_body.hpp"
#include "config/blob/packing.hpp"
#include "config/validate/networking.hpp"
#include "ctl/support/authority.hpp"
#include "tls/channel/contexts.hpp"
#include "tls/crypto/blob_crypto.hpp"
#include "tls/crypto/pem.hpp"
#include "tls/packed_config.hpp"

namespace ternmq::ctl {
namespace {

using tls::Owned;

class OpensslPemWriter final : public config::PemWriter {
 public:
  std::vector<std::string> certificates_in(const config::File& file) override {
    const auto certificates = tls::read_certificates(file.content).value();
    std::vector<std::string> all;
    for (const Owned<X509>& certificate : certificates) {
      // A "TRUSTED CERTIFICATE" can carry limits on what it is trusted for.
      const bool has_trust_settings = i2d_X509_AUX(certificate.get(), nullptr) != i2d_X509(certificate.get(), nullptr);
      const Owned<BIO> text(BIO_new(BIO_s_mem()));
      require((has_trust_settings ? PEM_write_bio_X509_AUX : PEM_write_bio_X509)(text.get(), certificate.get()) == 1);
      all.push_back(tls::text_of(*text));
    }
    return all;
  }

  std::string key_in(const config::File& file) override {
    return private_key_pem(*tls::read_private_key(file.content).value());
  }
};

}  // namespace

config::Signature sign(EVP_PKEY& key, Bytes message) {
  config::Signature signature{.signer = public_key_of(key)};
  std::size_t size = signature.value.size();
  const Owned<EVP_MD_CTX> context(EVP_MD_CTX_new());
  require(context != nullptr && EVP_DigestSignInit(context.get(), nullptr, nullptr, nullptr, &key) == 1 &&
          EVP_DigestSign(context.get(), signature.value.data(), &size, message.data(), message.size()) == 1);
  return signature;
}

void check_for_boot(const config::Config& config, const config::Source& whole, config::Report& report) {
  const tls::Contexts contexts(config, report);
  config::check_listeners_without_host(config, whole, report);
}

config::Blob pack(config::Config config, const PackOptions& options) {
  OpensslPemWriter writer;
  rewrite_pem(config, writer);
  tls::OpensslBlobCrypto crypto;
  const bool is_development = options.is_development || tls::has_development_certificate(config);
  auto blob = config::seal(config::write_body(config), is_development, crypto);
  require(blob.has_value());
  if (options.signing_key != nullptr) {
    blob->signature = sign(*options.signing_key, to_bytes(config::signed_message(blob->fingerprint)));
  }
  return std::move(*blob);
}

config::PublicKey public_key_of(const EVP_PKEY& key) {
  config::PublicKey raw{};
  std::size_t size = raw.size();
  require(EVP_PKEY_get_raw_public_key(&key, raw.data(), &size) == 1);
  return raw;
}

}  // namespace ternmq::ctl
