// TLS 1.3's traffic keys, and libcrypto's ciphers for them.
#pragma once
#include <array>
#include <cstdint>

#include "base/bytes.hpp"
#include "base/pinned.hpp"
#include "tls/openssl.hpp"

namespace ternmq::tls {

// In the order of their code points, from 0x1301.
enum class Suite : std::uint8_t { aes_128_gcm, aes_256_gcm, chacha20_poly1305 };

inline constexpr std::size_t tag_bytes = 16;
inline constexpr std::size_t record_header_bytes = 5;

constexpr std::size_t secret_size(Suite suite) { return suite == Suite::aes_256_gcm ? 48 : 32; }

// One direction of one connection. An expanded cipher context is far larger, so only busy directions have one.
struct TrafficKeys : Pinned {
  std::uint64_t sequence = 0;
  std::array<std::uint8_t, 48> secret{};
  std::array<std::uint8_t, 32> key{};
  std::array<std::uint8_t, 12> iv{};
  Suite suite = Suite::aes_128_gcm;
  std::uint16_t cache_hint = 0;

  ~TrafficKeys() { OPENSSL_cleanse(this, sizeof(*this)); }
};

// One per shard. Every call returns false if libcrypto fails.
class Aead : Pinned {
 public:
  Aead();

  [[nodiscard]] bool install(TrafficKeys& keys, Suite suite, Bytes secret);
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
    Owned<EVP_CIPHER_CTX> context;
    bool recently_used = false;
  };

  bool expand_label(const TrafficKeys& keys, std::string_view label, MutableBytes out);
  Cached& evict();
  // Null on failure. Otherwise the context has the record's nonce and header.
  EVP_CIPHER_CTX* start_record(TrafficKeys& keys, const std::uint8_t* header, bool encrypt);

  std::array<Owned<EVP_CIPHER>, 3> ciphers_;
  std::array<Owned<EVP_KDF_CTX>, 2> expanders_;  // SHA-256 and SHA-384.
  std::array<Cached, 512> cache_;
  std::uint16_t hand_ = 0;
};

}  // namespace ternmq::tls
