#include "tls/auth/jwt.hpp"

#include <openssl/ec.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/base64.hpp"
#include "base/text.hpp"
#include "tls/auth/trust.hpp"
#include "tls/crypto/pem.hpp"

namespace ternmq::tls {
namespace {

using Json = nlohmann::json;

constexpr std::size_t token_bytes_max = 16 * kib;
constexpr std::size_t keys_max = 16;
constexpr std::size_t identity_bytes_max = 1024;
// For an issuer whose clock is ahead of ours.
constexpr std::int64_t clock_slack_s = 60;

std::optional<std::vector<std::uint8_t>> decode_part(std::string_view part) {
  if (part.find_first_of("+/=") != std::string_view::npos) {
    return std::nullopt;
  }
  std::string padded(part);
  std::ranges::replace(padded, '-', '+');
  std::ranges::replace(padded, '_', '/');
  padded.append((4 - padded.size() % 4) % 4, '=');
  return decode_base64(padded);
}

// The result is not an object if the part is malformed.
Json parse_part(std::string_view part) {
  const auto bytes = decode_part(part);
  return bytes ? Json::parse(*bytes, nullptr, false) : Json{};
}

std::string_view text_in(const Json& object, std::string_view name) {
  const auto found = object.find(name);
  return found != object.end() && found->is_string() ? *found->get_ptr<const std::string*>() : std::string_view{};
}

std::optional<std::int64_t> time_in(const Json& object, std::string_view name) {
  const auto found = object.find(name);
  if (found == object.end() || !found->is_number()) {
    return std::nullopt;
  }
  return static_cast<std::int64_t>(std::clamp(found->get<double>(), 0.0, double{UINT32_MAX}));
}

bool is_meant_for(const Json& claims, const std::string& audience) {
  const auto found = claims.find("aud");
  if (found == claims.end() || audience.empty()) {
    return found == claims.end() && audience.empty();
  }
  const auto is_ours = [&](const Json& it) { return it.is_string() && *it.get_ptr<const std::string*>() == audience; };
  return is_ours(*found) || (found->is_array() && std::any_of(found->begin(), found->end(), is_ours));
}

std::string_view algorithm_of(const EVP_PKEY* key) {
  std::array<char, 32> curve{};
  if (EVP_PKEY_is_a(key, "EC") == 1 && EVP_PKEY_get_group_name(key, curve.data(), curve.size(), nullptr) == 1) {
    return std::string_view(curve.data()) == "prime256v1" ? "ES256" : "";
  }
  if (EVP_PKEY_is_a(key, "RSA") == 1) {
    return EVP_PKEY_get_bits(key) >= 2048 ? "RS256" : "";
  }
  return EVP_PKEY_is_a(key, "ED25519") == 1 ? "EdDSA" : "";
}

// An ES256 signature is r and s concatenated, and libcrypto wants DER.
std::vector<std::uint8_t> to_der(Bytes signature) {
  constexpr int number_bytes = 32;
  const std::unique_ptr<ECDSA_SIG, decltype(&ECDSA_SIG_free)> numbers(ECDSA_SIG_new(), ECDSA_SIG_free);
  if (signature.size() != std::size_t{2} * number_bytes || numbers == nullptr ||
      ECDSA_SIG_set0(numbers.get(), BN_bin2bn(signature.data(), number_bytes, nullptr),
                     BN_bin2bn(&signature[number_bytes], number_bytes, nullptr)) != 1) {
    return {};
  }
  std::vector<std::uint8_t> der(std::max(i2d_ECDSA_SIG(numbers.get(), nullptr), 0));
  std::uint8_t* at = der.data();
  i2d_ECDSA_SIG(numbers.get(), &at);
  return der;
}

std::expected<Claims, std::string> read_claims(const config::Listener& listener, const Json& claims, WallTime now) {
  const std::int64_t now_s = now.time_since_epoch().count();
  const auto end_s = time_in(claims, "exp");
  const std::string_view identity = text_in(claims, listener.jwt_identity_claim);
  if (!end_s || *end_s <= now_s) {
    return std::unexpected(end_s ? "has expired" : "has no exp");
  }
  if (claims.contains("nbf") && time_in(claims, "nbf").value_or(INT64_MAX) > now_s + clock_slack_s) {
    return std::unexpected("is not valid yet");
  }
  if (!listener.jwt_issuer.empty() && text_in(claims, "iss") != listener.jwt_issuer) {
    return std::unexpected("is from another issuer");
  }
  if (!is_meant_for(claims, listener.jwt_audience)) {
    return std::unexpected("is meant for another audience than jwt_audience names");
  }
  if (identity.empty() || identity.size() > identity_bytes_max || !is_clean_utf8(identity)) {
    return std::unexpected("has no identity in its claim " + quote(listener.jwt_identity_claim));
  }
  return Claims{.identity = std::string(identity), .end = WallTime{std::chrono::seconds{*end_s}}};
}

}  // namespace

std::expected<void, std::string> TokenKeys::load(const config::Listener& listener, Trust& trust) {
  // These settings are part of each key's digest, so that changing one invalidates the logins accepted before.
  const Digest conditions = digest_of(
      to_bytes(fmt::format("{}\n{}\n{}", listener.jwt_issuer, listener.jwt_audience, listener.jwt_identity_claim)));
  const auto add = [&](std::string_view algorithm, Owned<EVP_PKEY> key, Bytes encoded) {
    keys_.push_back({algorithm, std::move(key), digest_of(encoded) ^ conditions});
    trust.anchors.push_back(keys_.back().digest);
  };
  if (const Bytes secret = to_bytes(listener.jwt_secret.content); !secret.empty()) {
    add("HS256", Owned<EVP_PKEY>(EVP_PKEY_new_raw_private_key(EVP_PKEY_HMAC, nullptr, secret.data(), secret.size())),
        secret);
    return {};
  }
  auto keys = read_public_keys(listener.jwt_keys.content);
  if (!keys || keys->size() > keys_max) {
    return std::unexpected(keys ? fmt::format("holds more than {} keys", keys_max) : keys.error());
  }
  for (Owned<EVP_PKEY>& key : *keys) {
    const std::string_view algorithm = algorithm_of(key.get());
    if (algorithm.empty()) {
      return std::unexpected("holds a key that is neither RSA of 2048 bits or more, P-256 nor Ed25519");
    }
    std::vector<std::uint8_t> der(std::max(i2d_PUBKEY(key.get(), nullptr), 0));
    std::uint8_t* at = der.data();
    i2d_PUBKEY(key.get(), &at);
    add(algorithm, std::move(key), der);
  }
  return {};
}

bool TokenKeys::has_signed(const Key& key, Bytes message, Bytes signature) {
  const Owned<EVP_MD_CTX> context(EVP_MD_CTX_new());
  const EVP_MD* const digest = key.algorithm == "EdDSA" ? nullptr : EVP_sha256();
  if (context == nullptr || key.key == nullptr) {
    return false;
  }
  if (key.algorithm == "HS256") {
    std::array<std::uint8_t, 32> expected{};
    std::size_t size = expected.size();
    return EVP_DigestSignInit(context.get(), nullptr, digest, nullptr, key.key.get()) == 1 &&
           EVP_DigestSign(context.get(), expected.data(), &size, message.data(), message.size()) == 1 &&
           signature.size() == size && CRYPTO_memcmp(expected.data(), signature.data(), size) == 0;
  }
  const std::vector<std::uint8_t> der = key.algorithm == "ES256" ? to_der(signature) : std::vector<std::uint8_t>{};
  signature = key.algorithm == "ES256" ? der : signature;
  return !signature.empty() && EVP_DigestVerifyInit(context.get(), nullptr, digest, nullptr, key.key.get()) == 1 &&
         EVP_DigestVerify(context.get(), signature.data(), signature.size(), message.data(), message.size()) == 1;
}

std::expected<Claims, std::string> TokenKeys::check(const config::Listener& listener, std::string_view token,
                                                    WallTime now) const {
  if (token.size() > token_bytes_max) {
    return std::unexpected("is larger than " + to_size_text(token_bytes_max));
  }
  const std::vector<std::string_view> parts = split(token, '.');
  const Json header = parse_part(parts.front());
  const auto signature = decode_part(parts.back());
  if (parts.size() != 3 || !header.is_object() || header.contains("crit") || !signature) {
    return std::unexpected("is not a signed JWT; it belongs in the password");
  }
  const Bytes message = to_bytes(token.substr(0, token.rfind('.')));
  const auto signer = std::ranges::find_if(keys_, [&](const Key& key) {
    return key.algorithm == text_in(header, "alg") && has_signed(key, message, *signature);
  });
  ERR_clear_error();
  if (signer == keys_.end()) {
    return std::unexpected("is not signed by a key of this listener");
  }
  auto claims = read_claims(listener, parse_part(parts[1]), now);
  if (claims) {
    claims->signer = signer->digest;
  }
  return claims;
}

}  // namespace ternmq::tls
