// TLS 1.3's traffic keys, and libcrypto's ciphers for them.
#pragma once
#include <array>
#include <cstdint>

#include "base/bytes.hpp"
#include "base/pinned.hpp"
#include "platform/tls_record.hpp"
#include "tls/crypto/cipher.hpp"

namespace ternmq::tls {

// In the order of their code points, from 0x1301.
enum class Suite : std::uint8_t { aes_128_gcm, aes_256_gcm, chacha20_poly1305 };

constexpr std::size_t secret_size(Suite suite) { return suite == Suite::aes_256_gcm ? 48 : 32; }
constexpr std::size_t key_size(Suite suite) { return suite == Suite::aes_128_gcm ? 16 : 32; }

// One direction of one connection. An expanded key is far larger, so only recently used directions have one.
class TrafficKeys {
 public:
  TrafficKeys(const TrafficKeys&) = delete;
  TrafficKeys& operator=(const TrafficKeys&) = delete;

  [[nodiscard]] MutableBytes secret() { return material().first(secret_size(suite)); }
  [[nodiscard]] MutableBytes key() { return material().last(key_size(suite)); }

  std::uint64_t sequence = 0;
  Nonce iv{};
  std::uint16_t cache_hint = 0;
  const Suite suite;

 private:
  template <Suite>
  friend struct SizedKeys;

  explicit TrafficKeys(Suite its_suite) : suite(its_suite) {}
  ~TrafficKeys() { OPENSSL_cleanse(iv.data(), iv.size()); }
  MutableBytes material();
};

// Sized for one suite, because every idle connection holds two of these.
template <Suite Which>
struct SizedKeys final : TrafficKeys {
  SizedKeys() : TrafficKeys(Which) {}
  ~SizedKeys() { OPENSSL_cleanse(bytes.data(), bytes.size()); }

  std::array<std::uint8_t, secret_size(Which) + key_size(Which)> bytes{};
};

// One per shard. Every call returns false if libcrypto fails.
class Aead : Pinned {
 public:
  static constexpr std::size_t cached_keys_max = 256;

  Aead();

  [[nodiscard]] bool install(TrafficKeys& keys, Bytes secret);
  // Moves on to the next generation, after a KeyUpdate.
  [[nodiscard]] bool update(TrafficKeys& keys);

  // `record` has its header, then room for the content, its type and the tag.
  [[nodiscard]] bool seal(TrafficKeys& keys, Bytes content, std::uint8_t type, std::uint8_t* record);
  // `record` is whole, with at least a tag after its header. Also false if it is not authentic.
  [[nodiscard]] bool open(TrafficKeys& keys, Bytes record, std::uint8_t* plaintext);

  void forget(const TrafficKeys& keys);

 private:
  struct Cached {
    const TrafficKeys* owner = nullptr;
    Cipher::Context context;
    Suite suite = Suite::aes_128_gcm;
  };

  // The cipher context for a record, null on failure, and the key to load into it. The key is empty if it is already
  // loaded.
  struct Lease {
    void* context;
    Bytes key;
  };

  bool expand_label(TrafficKeys& keys, std::string_view label, MutableBytes out);
  Lease lease(TrafficKeys& keys);
  [[nodiscard]] const Cipher& cipher_of(Suite suite) const { return ciphers_[static_cast<std::size_t>(suite)]; }

  std::array<Cipher, 3> ciphers_;
  std::array<Owned<EVP_KDF_CTX>, 2> expanders_;  // SHA-256 and SHA-384.
  std::array<Cached, cached_keys_max> cache_;
  std::uint16_t hand_ = 0;
};

}  // namespace ternmq::tls
