// Remembers the certificate chains whose signatures have been verified, so that a returning client costs less.
#pragma once
#include <array>
#include <atomic>
#include <deque>
#include <optional>

#include "base/containers/hash_index.hpp"
#include "base/pinned.hpp"
#include "tls/crypto/openssl.hpp"

namespace ternmq::tls {

// All shards share it.
class VerifiedChains : Pinned {
 public:
  // It grows to a 64th of its capacity, and further only to twice the number of connections, so that certificates which
  // never return do not fill it. Past that, each new chain replaces a random one.
  explicit VerifiedChains(std::size_t capacity);

  void note_connections(std::size_t count) { connections_.store(count, std::memory_order_relaxed); }

  // As X509_verify_cert. OpenSSL builds the chain and checks its purposes and constraints every time, and a known
  // chain's dates are checked too. Only the signatures are skipped.
  [[nodiscard]] int verify(X509_STORE_CTX& verification);

  // How often a chain's signatures have been verified.
  [[nodiscard]] std::uint64_t misses() const { return misses_; }

 private:
  // Half of a SHA-256. It is salted with a secret, so that nobody can search for two chains with the same key.
  using Key = std::array<std::uint64_t, 2>;

  [[nodiscard]] static int check_signatures(X509_STORE_CTX* verification);
  [[nodiscard]] std::optional<Key> key_of(const STACK_OF(X509) & chain) const;
  [[nodiscard]] bool contains(const Key& key) const;
  void add(const Key& key);

  const std::size_t capacity_;
  std::atomic<std::size_t> connections_ = 0;
  std::array<std::uint8_t, 32> salt_{};
  const Owned<EVP_MD> sha256_{EVP_MD_fetch(nullptr, "SHA2-256", nullptr)};
  const std::unique_ptr<CRYPTO_RWLOCK, decltype(&CRYPTO_THREAD_lock_free)> lock_{CRYPTO_THREAD_lock_new(),
                                                                                 CRYPTO_THREAD_lock_free};
  std::deque<Key> keys_;
  HashIndex<Key> index_;
  std::uint64_t misses_ = 0;
};

}  // namespace ternmq::tls
