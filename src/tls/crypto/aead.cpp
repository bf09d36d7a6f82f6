#include "tls/crypto/aead.hpp"

#include <openssl/core_names.h>

#include <algorithm>
#include <bit>
#include <utility>

namespace ternmq::tls {
namespace {

Owned<EVP_KDF_CTX> make_expander(std::string digest) {
  const Owned<EVP_KDF> hkdf(EVP_KDF_fetch(nullptr, OSSL_KDF_NAME_HKDF, nullptr));
  Owned<EVP_KDF_CTX> context(EVP_KDF_CTX_new(hkdf.get()));
  int mode = EVP_KDF_HKDF_MODE_EXPAND_ONLY;
  const std::array parameters{OSSL_PARAM_construct_int(OSSL_KDF_PARAM_MODE, &mode),
                              OSSL_PARAM_construct_utf8_string(OSSL_KDF_PARAM_DIGEST, digest.data(), 0),
                              OSSL_PARAM_construct_end()};
  return context != nullptr && EVP_KDF_CTX_set_params(context.get(), parameters.data()) == 1 ? std::move(context)
                                                                                             : nullptr;
}

Nonce next_nonce(TrafficKeys& keys) {
  Nonce nonce = keys.iv;
  std::uint64_t tail = 0;
  std::memcpy(&tail, &nonce[4], sizeof(tail));
  tail ^= std::endian::native == std::endian::little ? std::byteswap(keys.sequence) : keys.sequence;
  std::memcpy(&nonce[4], &tail, sizeof(tail));
  ++keys.sequence;
  return nonce;
}

}  // namespace

MutableBytes TrafficKeys::material() {
  if (suite == Suite::aes_128_gcm) {
    return static_cast<SizedKeys<Suite::aes_128_gcm>*>(this)->bytes;
  }
  if (suite == Suite::aes_256_gcm) {
    return static_cast<SizedKeys<Suite::aes_256_gcm>*>(this)->bytes;
  }
  return static_cast<SizedKeys<Suite::chacha20_poly1305>*>(this)->bytes;
}

Aead::Aead()
    : ciphers_{Cipher("AES-128-GCM"), Cipher("AES-256-GCM"), Cipher("ChaCha20-Poly1305")},
      expanders_{make_expander("SHA256"), make_expander("SHA384")} {}

// HKDF-Expand-Label with an empty context: RFC 8446, 7.1.
bool Aead::expand_label(TrafficKeys& keys, std::string_view label, MutableBytes out) {
  std::string info{'\0', static_cast<char>(out.size()), static_cast<char>(6 + label.size())};
  info.append("tls13 ").append(label).push_back('\0');
  const std::array parameters{octets(OSSL_KDF_PARAM_KEY, keys.secret()), octets(OSSL_KDF_PARAM_INFO, to_bytes(info)),
                              end_of_parameters};
  EVP_KDF_CTX* const expander = expanders_[keys.suite == Suite::aes_256_gcm ? 1 : 0].get();
  if (expander == nullptr) {
    return false;
  }
  const bool is_derived = EVP_KDF_derive(expander, out.data(), out.size(), parameters.data()) == 1;
  // The expander keeps a copy of its key until it gets another.
  const std::array no_secret{octets(OSSL_KDF_PARAM_KEY, to_bytes(label)), end_of_parameters};
  return EVP_KDF_CTX_set_params(expander, no_secret.data()) == 1 && is_derived;
}

bool Aead::install(TrafficKeys& keys, Bytes secret) {
  if (secret.size() != secret_size(keys.suite)) {
    return false;
  }
  forget(keys);
  keys.sequence = 0;
  std::ranges::copy(secret, keys.secret().begin());
  return expand_label(keys, "key", keys.key()) && expand_label(keys, "iv", keys.iv);
}

bool Aead::update(TrafficKeys& keys) {
  SizedKeys<Suite::aes_256_gcm> largest;  // Wipes itself.
  const MutableBytes secret = largest.secret().first(secret_size(keys.suite));
  return expand_label(keys, "traffic upd", secret) && install(keys, secret);
}

void Aead::forget(const TrafficKeys& keys) {
  if (Cached& cached = cache_[keys.cache_hint]; cached.owner == &keys) {
    cached = {};
  }
}

Aead::Lease Aead::lease(TrafficKeys& keys) {
  if (const Cached& cached = cache_[keys.cache_hint]; cached.owner == &keys) {
    return {cached.context.get(), {}};
  }
  hand_ = static_cast<std::uint16_t>((hand_ + 1U) % cached_keys_max);
  Cached& oldest = cache_[hand_];
  if (oldest.context == nullptr || oldest.suite != keys.suite) {
    oldest = {.context = cipher_of(keys.suite).make_context(), .suite = keys.suite};
  }
  oldest.owner = &keys;
  keys.cache_hint = hand_;
  return {oldest.context.get(), keys.key()};
}

bool Aead::seal(TrafficKeys& keys, Bytes content, std::uint8_t type, std::uint8_t* record) {
  // The tail of the content is copied next to the content type byte, so that the cipher gets whole blocks and a small
  // record takes one call.
  constexpr std::size_t stride_bytes = 96;
  constexpr std::size_t copied_bytes_max = 1024;
  const std::size_t direct = content.size() > copied_bytes_max ? content.size() - content.size() % stride_bytes : 0;
  std::uint8_t* const body = record + tls_record::header_bytes;
  *copy_bytes(body + direct, content.subspan(direct)) = type;

  const Cipher& cipher = cipher_of(keys.suite);
  const auto [context, key] = lease(keys);
  if (context != nullptr && cipher.start_sealing(context, key, next_nonce(keys), {record, tls_record::header_bytes}) &&
      (direct == 0 || cipher.convert(context, content.first(direct), body)) &&
      cipher.convert(context, {body + direct, content.size() - direct + 1}, body + direct) &&
      cipher.finish_sealing(context, body + content.size() + 1)) {
    return true;
  }
  forget(keys);
  return false;
}

bool Aead::open(TrafficKeys& keys, Bytes record, std::uint8_t* plaintext) {
  const Bytes body = record.subspan(tls_record::header_bytes, record.size() - tls_record::header_bytes - tag_bytes);
  const Cipher& cipher = cipher_of(keys.suite);
  const auto [context, key] = lease(keys);
  if (context != nullptr &&
      cipher.start_opening(context, key, next_nonce(keys), record.first(tls_record::header_bytes),
                           record.last(tag_bytes)) &&
      cipher.convert(context, body, plaintext) && cipher.finish(context)) {
    return true;
  }
  forget(keys);
  return false;
}

}  // namespace ternmq::tls
