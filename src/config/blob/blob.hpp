// A configuration as one run of bytes, with a version, a digest and perhaps a signature. docs/packing.md has the
// format.
#pragma once
#include <array>
#include <expected>
#include <optional>
#include <string>

#include "base/pinned.hpp"
#include "config/model/config.hpp"

namespace ternmq::config {

inline constexpr std::string_view blob_magic = "TERNMQCF";
// A body leaves out the defaults, so each change of a default needs a new version. All earlier ones are still read.
inline constexpr std::uint32_t blob_version = 2;

using Fingerprint = std::array<std::uint8_t, 32>;
using PublicKey = std::array<std::uint8_t, 32>;

// Ed25519.
struct Signature {
  PublicKey signer{};
  std::array<std::uint8_t, 64> value{};
};

class BlobCrypto : Pinned {
 public:
  virtual ~BlobCrypto() = default;
  // Nothing if the library fails.
  [[nodiscard]] virtual std::optional<Fingerprint> sha256(Bytes bytes) = 0;
  [[nodiscard]] virtual bool is_valid(const Signature& signature, Bytes message) = 0;
};

// A blob's parts. The fingerprint covers the first three.
struct Blob {
  std::uint32_t version = blob_version;
  std::string body;
  bool is_development = false;
  Fingerprint fingerprint{};
  std::optional<Signature> signature;
};

// Nothing if the hash fails.
[[nodiscard]] std::optional<Blob> seal(std::string body, bool is_development, BlobCrypto& crypto);
// What a signature signs.
[[nodiscard]] std::string signed_message(const Fingerprint& fingerprint);
[[nodiscard]] std::string serialise(const Blob& blob);

// Checks the digest and the signature, but not the body. Zeros may follow the blob. An error is a whole clause.
[[nodiscard]] std::expected<Blob, std::string> unseal(Bytes bytes, BlobCrypto& crypto);

}  // namespace ternmq::config
