#include "unikernel/network/flow_digest.hpp"

#include <openssl/core_names.h>

#include <bit>

#include "base/assert.hpp"

namespace ternmq::unikernel {

FlowDigest::FlowDigest(const Key& key) {
  const tls::Owned<EVP_MAC> siphash(EVP_MAC_fetch(nullptr, "SIPHASH", nullptr));
  TERNMQ_ASSERT(siphash != nullptr);
  context_.reset(EVP_MAC_CTX_new(siphash.get()));
  std::size_t digest_bytes = sizeof(std::uint64_t);
  const std::array settings{OSSL_PARAM_construct_size_t(OSSL_MAC_PARAM_SIZE, &digest_bytes),
                            OSSL_PARAM_construct_end()};
  TERNMQ_ASSERT(context_ != nullptr && EVP_MAC_init(context_.get(), key.data(), key.size(), settings.data()) == 1);
}

std::uint64_t FlowDigest::operator()(Bytes bytes) {
  std::array<std::uint8_t, sizeof(std::uint64_t)> digest{};
  std::size_t digest_bytes = 0;
  // A null key resets the context, and keeps the previous key.
  TERNMQ_ASSERT(EVP_MAC_init(context_.get(), nullptr, 0, nullptr) == 1 &&
                EVP_MAC_update(context_.get(), bytes.data(), bytes.size()) == 1 &&
                EVP_MAC_final(context_.get(), digest.data(), &digest_bytes, digest.size()) == 1);
  return std::bit_cast<std::uint64_t>(digest);
}

}  // namespace ternmq::unikernel
