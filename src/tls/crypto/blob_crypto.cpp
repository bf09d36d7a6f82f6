#include "tls/crypto/blob_crypto.hpp"

#include "tls/crypto/openssl.hpp"

namespace ternmq::tls {

std::optional<config::Fingerprint> OpensslBlobCrypto::sha256(Bytes bytes) {
  config::Fingerprint digest{};
  if (EVP_Digest(bytes.data(), bytes.size(), digest.data(), nullptr, EVP_sha256(), nullptr) != 1) {
    return std::nullopt;
  }
  return digest;
}

bool OpensslBlobCrypto::is_valid(const config::Signature& signature, Bytes message) {
  const auto& [signer, value] = signature;
  const Owned<EVP_PKEY> key(EVP_PKEY_new_raw_public_key(EVP_PKEY_ED25519, nullptr, signer.data(), signer.size()));
  const Owned<EVP_MD_CTX> context(EVP_MD_CTX_new());
  const bool matches = key != nullptr && context != nullptr &&
                       EVP_DigestVerifyInit(context.get(), nullptr, nullptr, nullptr, key.get()) == 1 &&
                       EVP_DigestVerify(context.get(), value.data(), value.size(), message.data(), message.size()) == 1;
  ERR_clear_error();
  return matches;
}

}  // namespace ternmq::tls
