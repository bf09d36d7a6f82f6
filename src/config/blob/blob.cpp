#include "config/blob/blob.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "config/blob/blob_body.hpp"
#include "mqtt/reader.hpp"

namespace ternmq::config {
namespace {

constexpr std::uint32_t development_flag = 1;
constexpr std::uint8_t no_signature = 0;
constexpr std::uint8_t ed25519_signature = 1;

bool is_blank(Bytes bytes) {
  return std::ranges::all_of(bytes, [](std::uint8_t byte) { return byte == 0; });
}

std::unexpected<std::string> damaged(std::string_view cause) {
  return std::unexpected(fmt::format("the configuration is damaged: {}", cause));
}

std::string hashed_part(const Blob& blob) {
  std::string out(blob_magic);
  append_u32(out, blob.version);
  append_u32(out, blob.is_development ? development_flag : 0);
  append_u32(out, blob.body.size());
  return out + blob.body;
}

template <std::size_t size>
void take_into(mqtt::Reader& in, std::array<std::uint8_t, size>& out) {
  copy_bytes(out.data(), in.take(size));
}

}  // namespace

std::optional<Blob> seal(std::string body, bool is_development, BlobCrypto& crypto) {
  Blob blob{.body = std::move(body), .is_development = is_development};
  const auto fingerprint = crypto.sha256(to_bytes(hashed_part(blob)));
  if (!fingerprint) {
    return std::nullopt;
  }
  blob.fingerprint = *fingerprint;
  return blob;
}

// Domain separation: with the prefix, the signature is not valid for any other use of the same key.
std::string signed_message(const Fingerprint& fingerprint) {
  return std::string("ternmq configuration\n").append(to_text(fingerprint));
}

std::string serialise(const Blob& blob) {
  std::string out = hashed_part(blob).append(to_text(blob.fingerprint));
  out += static_cast<char>(blob.signature ? ed25519_signature : no_signature);
  if (blob.signature) {
    out.append(to_text(blob.signature->signer)).append(to_text(blob.signature->value));
  }
  return out;
}

std::expected<Blob, std::string> unseal(Bytes bytes, BlobCrypto& crypto) {
  if (is_blank(bytes)) {
    return std::unexpected(
        "there is no configuration in this image; add one with: "
        "ternmq-ctl config pack my.toml --iso ternmq-template.iso -o my.iso");
  }
  mqtt::Reader in(bytes);
  if (to_text(in.take(blob_magic.size())) != blob_magic) {
    return damaged("it does not start like one that ternmq-ctl config pack wrote");
  }
  const std::uint32_t version = in.u32();
  const std::uint32_t flags = in.u32();
  const Bytes body = in.take(in.u32());
  const Bytes hashed = bytes.first(bytes.size() - in.peek().size());
  Blob blob{.version = version, .is_development = (flags & development_flag) != 0};
  take_into(in, blob.fingerprint);
  if (in.failure() != nullptr) {
    return damaged("it is cut short");
  }
  // Every version keeps the layout up to here, so that damage is not mistaken for a later release.
  if (crypto.sha256(hashed) != blob.fingerprint) {
    return damaged("its content does not match its SHA-256 digest");
  }
  if (version == 0 || version > blob_version || (flags & ~development_flag) != 0) {
    return std::unexpected(
        fmt::format("the configuration has format version {} with flags {:#x}, which this release does not know; "
                    "use a newer one",
                    version, flags));
  }
  const std::uint8_t signature_kind = in.u8();
  if (signature_kind == ed25519_signature) {
    take_into(in, blob.signature.emplace().signer);
    take_into(in, blob.signature->value);
  }
  if (in.failure() != nullptr) {
    return damaged("it is cut short");
  }
  if (signature_kind > ed25519_signature || !is_blank(in.rest())) {
    return damaged("stray bytes follow its digest");
  }
  if (blob.signature && !crypto.is_valid(*blob.signature, to_bytes(signed_message(blob.fingerprint)))) {
    return damaged("its signature does not match its content");
  }
  blob.body = to_text(body);
  return blob;
}

}  // namespace ternmq::config
