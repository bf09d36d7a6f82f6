// OpenSSL's SipHash under a secret key, for TCP's cookies and sequence numbers.
#pragma once
#include <array>
#include <cstdint>

#include "base/bytes.hpp"
#include "tls/crypto/openssl.hpp"

namespace ternmq::unikernel {

// One per shard.
class FlowDigest {
 public:
  using Key = std::array<std::uint8_t, 16>;

  explicit FlowDigest(const Key& key);
  std::uint64_t operator()(Bytes bytes);

 private:
  tls::Owned<EVP_MAC_CTX> context_;
};

}  // namespace ternmq::unikernel
