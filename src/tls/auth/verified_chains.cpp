#include "tls/auth/verified_chains.hpp"

#include <openssl/rand.h>

#include <algorithm>
#include <cstring>

#include "base/assert.hpp"

namespace ternmq::tls {
namespace {

struct Call {
  VerifiedChains& chains;
  X509_STORE_CTX_verify_fn check_signatures_and_dates;  // OpenSSL's own.
};

bool is_in_date(X509_STORE_CTX& verification) {
  std::time_t now = X509_VERIFY_PARAM_get_time(X509_STORE_CTX_get0_param(&verification));
  const STACK_OF(X509)* const chain = X509_STORE_CTX_get0_chain(&verification);
  for (int i = 0; i < sk_X509_num(chain); ++i) {
    const X509* const certificate = sk_X509_value(chain, i);
    if (X509_cmp_time(X509_get0_notBefore(certificate), &now) >= 0 ||
        X509_cmp_time(X509_get0_notAfter(certificate), &now) <= 0) {
      return false;
    }
  }
  return true;
}

}  // namespace

VerifiedChains::VerifiedChains(std::size_t capacity) : capacity_(capacity) {
  TERNMQ_ASSERT(capacity != 0 && lock_ != nullptr && RAND_bytes(salt_.data(), static_cast<int>(salt_.size())) == 1);
}

int VerifiedChains::verify(X509_STORE_CTX& verification) {
  Call call{*this, X509_STORE_CTX_get_verify(&verification)};
  if (X509_STORE_CTX_set_app_data(&verification, &call) == 1) {
    X509_STORE_CTX_set_verify(&verification, check_signatures);
  }
  return X509_verify_cert(&verification);
}

// A chain that is out of date goes to OpenSSL, which then gives the reason.
int VerifiedChains::check_signatures(X509_STORE_CTX* verification) {
  const Call& call = *static_cast<Call*>(X509_STORE_CTX_get_app_data(verification));
  const std::optional<Key> key = call.chains.key_of(*X509_STORE_CTX_get0_chain(verification));
  if (key && call.chains.contains(*key) && is_in_date(*verification)) {
    return 1;
  }
  const int result = call.check_signatures_and_dates(verification);
  if (key && result == 1) {
    call.chains.add(*key);
  }
  return result;
}

std::optional<VerifiedChains::Key> VerifiedChains::key_of(const STACK_OF(X509) & chain) const {
  const Owned<EVP_MD_CTX> hash(EVP_MD_CTX_new());
  bool is_done = hash != nullptr && EVP_DigestInit_ex2(hash.get(), sha256_.get(), nullptr) == 1 &&
                 EVP_DigestUpdate(hash.get(), salt_.data(), salt_.size()) == 1;
  for (int i = 0; is_done && i < sk_X509_num(&chain); ++i) {
    std::uint8_t* der = nullptr;
    const int size = i2d_X509(sk_X509_value(&chain, i), &der);
    is_done = size > 0 && EVP_DigestUpdate(hash.get(), der, static_cast<std::size_t>(size)) == 1;
    OPENSSL_free(der);
  }
  std::array<std::uint8_t, 32> digest{};
  if (!is_done || EVP_DigestFinal_ex(hash.get(), digest.data(), nullptr) != 1) {
    return std::nullopt;
  }
  Key key{};
  std::memcpy(key.data(), digest.data(), sizeof(key));
  return key;
}

bool VerifiedChains::contains(const Key& key) const {
  TERNMQ_ASSERT(CRYPTO_THREAD_read_lock(lock_.get()) == 1);
  const bool is_there = index_.find(key[0], [&](const Key& it) { return it == key; }) != nullptr;
  CRYPTO_THREAD_unlock(lock_.get());
  return is_there;
}

// Two shards can add the same key at once, which only wastes an entry.
void VerifiedChains::add(const Key& key) {
  TERNMQ_ASSERT(CRYPTO_THREAD_write_lock(lock_.get()) == 1);
  const std::size_t wanted = std::max(capacity_ / 64 + 1, 2 * connections_.load(std::memory_order_relaxed));
  const bool is_full = keys_.size() >= std::min(wanted, capacity_);
  // Replacing the oldest would give no hits at all to a larger fleet that returns in the same order.
  Key& entry = is_full ? keys_[key[1] % keys_.size()] : keys_.emplace_back();
  if (is_full) {
    index_.erase(entry[0], entry);
  }
  entry = key;
  index_.insert(entry[0], entry);
  ++misses_;
  CRYPTO_THREAD_unlock(lock_.get());
}

}  // namespace ternmq::tls
