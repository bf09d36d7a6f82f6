// An AEAD cipher of libcrypto's, called through its provider's own functions. For a small record, EVP's lookups of
// parameters by name would cost as much as the cipher.
#pragma once
#include <openssl/core_dispatch.h>
#include <openssl/core_names.h>

#include <array>
#include <cstdint>
#include <memory>

#include "base/bytes.hpp"
#include "base/pinned.hpp"
#include "tls/crypto/openssl.hpp"

namespace ternmq::tls {

inline constexpr std::size_t tag_bytes = 16;
using Nonce = std::array<std::uint8_t, 12>;

class Cipher : Pinned {
 public:
  struct FreeContext {
    OSSL_FUNC_cipher_freectx_fn* free;
    void operator()(void* context) const { free(context); }
  };
  // Holds an expanded key, which is wiped when it is freed. It must not outlive its cipher.
  using Context = std::unique_ptr<void, FreeContext>;

  // Takes the implementation that the system's configuration chooses.
  explicit Cipher(const char* name);

  // Null if there is no such cipher, or no memory.
  [[nodiscard]] Context make_context() const;

  // An empty key keeps the context's own.
  [[nodiscard]] bool start_sealing(void* context, Bytes key, const Nonce& nonce, Bytes header) const {
    return start_encrypting_(context, key.data(), key.size(), nonce.data(), nonce.size(), nullptr) == 1 &&
           convert(context, header, nullptr);
  }

  [[nodiscard]] bool start_opening(void* context, Bytes key, const Nonce& nonce, Bytes header, Bytes tag) const {
    const std::array expected{octets(OSSL_CIPHER_PARAM_AEAD_TAG, tag), end_of_parameters};
    return start_decrypting_(context, key.data(), key.size(), nonce.data(), nonce.size(), expected.data()) == 1 &&
           convert(context, header, nullptr);
  }

  // `to` may be where `from` is.
  [[nodiscard]] bool convert(void* context, Bytes from, std::uint8_t* to) const {
    std::size_t size = 0;
    return update_(context, to, &size, from.size(), from.data(), from.size()) == 1;
  }

  [[nodiscard]] bool finish_sealing(void* context, std::uint8_t* tag) const {
    std::array wanted{octets(OSSL_CIPHER_PARAM_AEAD_TAG, {tag, tag_bytes}), end_of_parameters};
    return finish(context) && get_parameters_(context, wanted.data()) == 1;
  }

  // When opening, false means that the tag is wrong.
  [[nodiscard]] bool finish(void* context) const {
    std::uint8_t nothing = 0;
    std::size_t size = 0;
    return finish_(context, &nothing, &size, 0) == 1;
  }

 private:
  Owned<EVP_CIPHER> fetched_;  // Keeps the provider loaded. Null unless it has all of these functions.
  OSSL_FUNC_cipher_newctx_fn* new_context_ = nullptr;
  OSSL_FUNC_cipher_freectx_fn* free_context_ = nullptr;
  OSSL_FUNC_cipher_encrypt_init_fn* start_encrypting_ = nullptr;
  OSSL_FUNC_cipher_decrypt_init_fn* start_decrypting_ = nullptr;
  OSSL_FUNC_cipher_update_fn* update_ = nullptr;
  OSSL_FUNC_cipher_final_fn* finish_ = nullptr;
  OSSL_FUNC_cipher_get_ctx_params_fn* get_parameters_ = nullptr;
};

}  // namespace ternmq::tls
