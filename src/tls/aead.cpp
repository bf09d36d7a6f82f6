#include "tls/aead.hpp"

#include <openssl/core_names.h>

#include <algorithm>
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

OSSL_PARAM octets(const char* name, const void* data, std::size_t size) {
  return OSSL_PARAM_construct_octet_string(name, const_cast<void*>(data), size);
}

}  // namespace

Aead::Aead()
    : ciphers_{Owned<EVP_CIPHER>(EVP_CIPHER_fetch(nullptr, "AES-128-GCM", nullptr)),
               Owned<EVP_CIPHER>(EVP_CIPHER_fetch(nullptr, "AES-256-GCM", nullptr)),
               Owned<EVP_CIPHER>(EVP_CIPHER_fetch(nullptr, "ChaCha20-Poly1305", nullptr))},
      expanders_{make_expander("SHA256"), make_expander("SHA384")} {}

// HKDF-Expand-Label with an empty context: RFC 8446, 7.1.
bool Aead::expand_label(const TrafficKeys& keys, std::string_view label, MutableBytes out) {
  std::string info{'\0', static_cast<char>(out.size()), static_cast<char>(6 + label.size())};
  info.append("tls13 ").append(label).push_back('\0');
  const std::array parameters{octets(OSSL_KDF_PARAM_KEY, keys.secret.data(), secret_size(keys.suite)),
                              octets(OSSL_KDF_PARAM_INFO, info.data(), info.size()), OSSL_PARAM_construct_end()};
  EVP_KDF_CTX* const expander = expanders_[keys.suite == Suite::aes_256_gcm ? 1 : 0].get();
  return expander != nullptr && EVP_KDF_derive(expander, out.data(), out.size(), parameters.data()) == 1;
}

bool Aead::install(TrafficKeys& keys, Suite suite, Bytes secret) {
  if (secret.size() != secret_size(suite)) {
    return false;
  }
  forget(keys);
  keys.suite = suite;
  keys.sequence = 0;
  std::ranges::copy(secret, keys.secret.begin());
  return expand_label(keys, "key", MutableBytes(keys.key).first(suite == Suite::aes_128_gcm ? 16 : 32)) &&
         expand_label(keys, "iv", keys.iv);
}

bool Aead::update(TrafficKeys& keys) {
  TrafficKeys next;  // Wipes itself.
  const MutableBytes secret = MutableBytes(next.secret).first(secret_size(keys.suite));
  return expand_label(keys, "traffic upd", secret) && install(keys, keys.suite, secret);
}

void Aead::forget(const TrafficKeys& keys) {
  if (Cached& cached = cache_[keys.cache_hint]; cached.owner == &keys) {
    cached = {};
  }
}

// A clock: the hand passes over entries that were used since its last round.
Aead::Cached& Aead::evict() {
  do {
    hand_ = static_cast<std::uint16_t>((hand_ + 1U) % cache_.size());
  } while (std::exchange(cache_[hand_].recently_used, false));
  return cache_[hand_];
}

EVP_CIPHER_CTX* Aead::start_record(TrafficKeys& keys, const std::uint8_t* header, bool encrypt) {
  std::array nonce = keys.iv;
  for (std::size_t i = 0; i < sizeof(keys.sequence); ++i) {
    nonce[nonce.size() - 1 - i] ^= static_cast<std::uint8_t>(keys.sequence >> (8 * i));
  }
  ++keys.sequence;

  Cached* cached = &cache_[keys.cache_hint];
  const EVP_CIPHER* cipher = nullptr;
  const std::uint8_t* key = nullptr;
  if (cached->owner != &keys) {
    cached = &evict();
    keys.cache_hint = hand_;
    if (cached->context == nullptr) {
      cached->context.reset(EVP_CIPHER_CTX_new());
    }
    // Naming the cipher again would make libcrypto build the context anew.
    cipher = ciphers_[static_cast<std::size_t>(keys.suite)].get();
    cipher = EVP_CIPHER_CTX_get0_cipher(cached->context.get()) == cipher ? nullptr : cipher;
    key = keys.key.data();
  }
  EVP_CIPHER_CTX* const context = cached->context.get();
  int size = 0;
  if (context == nullptr || EVP_CipherInit_ex2(context, cipher, key, nonce.data(), encrypt ? 1 : 0, nullptr) != 1 ||
      EVP_CipherUpdate(context, nullptr, &size, header, record_header_bytes) != 1) {
    *cached = {};
    return nullptr;
  }
  cached->owner = &keys;
  cached->recently_used = true;
  return context;
}

bool Aead::seal(TrafficKeys& keys, Bytes content, std::uint8_t type, std::uint8_t* record) {
  EVP_CIPHER_CTX* const context = start_record(keys, record, true);
  std::uint8_t* const body = record + record_header_bytes;
  std::uint8_t* const tag = body + content.size() + 1;
  std::array parameters{octets(OSSL_CIPHER_PARAM_AEAD_TAG, tag, tag_bytes), OSSL_PARAM_construct_end()};
  int size = 0;
  return context != nullptr &&
         EVP_EncryptUpdate(context, body, &size, content.data(), static_cast<int>(content.size())) == 1 &&
         EVP_EncryptUpdate(context, tag - 1, &size, &type, 1) == 1 && EVP_EncryptFinal_ex(context, tag, &size) == 1 &&
         EVP_CIPHER_CTX_get_params(context, parameters.data()) == 1;
}

bool Aead::open(TrafficKeys& keys, Bytes record, std::uint8_t* plaintext) {
  EVP_CIPHER_CTX* const context = start_record(keys, record.data(), false);
  const Bytes body = record.subspan(record_header_bytes, record.size() - record_header_bytes - tag_bytes);
  const std::array parameters{octets(OSSL_CIPHER_PARAM_AEAD_TAG, record.last(tag_bytes).data(), tag_bytes),
                              OSSL_PARAM_construct_end()};
  int size = 0;
  return context != nullptr &&
         EVP_DecryptUpdate(context, plaintext, &size, body.data(), static_cast<int>(body.size())) == 1 &&
         EVP_CIPHER_CTX_set_params(context, parameters.data()) == 1 &&
         EVP_DecryptFinal_ex(context, plaintext + body.size(), &size) == 1;
}

}  // namespace ternmq::tls
