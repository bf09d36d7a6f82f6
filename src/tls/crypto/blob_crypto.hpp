// A blob's hash and signature check, on OpenSSL.
#pragma once
#include "config/blob/blob.hpp"

namespace ternmq::tls {

class OpensslBlobCrypto final : public config::BlobCrypto {
 public:
  std::optional<config::Fingerprint> sha256(Bytes bytes) override;
  bool is_valid(const config::Signature& signature, Bytes message) override;
};

}  // namespace ternmq::tls
