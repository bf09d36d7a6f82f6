#include "tls/crypto/cipher.hpp"

#include "tls/crypto/implementation.hpp"

namespace ternmq::tls {

Cipher::Cipher(const char* name) : fetched_(EVP_CIPHER_fetch(nullptr, name, nullptr)) {
  const OSSL_DISPATCH* const functions = fetched_ != nullptr
                                             ? find_implementation(*EVP_CIPHER_get0_provider(fetched_.get()),
                                                                   OSSL_OP_CIPHER, EVP_CIPHER_get0_name(fetched_.get()))
                                             : nullptr;
  if (!find_function(functions, OSSL_FUNC_CIPHER_NEWCTX, new_context_) ||
      !find_function(functions, OSSL_FUNC_CIPHER_FREECTX, free_context_) ||
      !find_function(functions, OSSL_FUNC_CIPHER_ENCRYPT_INIT, start_encrypting_) ||
      !find_function(functions, OSSL_FUNC_CIPHER_DECRYPT_INIT, start_decrypting_) ||
      !find_function(functions, OSSL_FUNC_CIPHER_UPDATE, update_) ||
      !find_function(functions, OSSL_FUNC_CIPHER_FINAL, finish_) ||
      !find_function(functions, OSSL_FUNC_CIPHER_GET_CTX_PARAMS, get_parameters_)) {
    fetched_.reset();
  }
}

Cipher::Context Cipher::make_context() const {
  if (fetched_ == nullptr) {
    return {};
  }
  return {new_context_(OSSL_PROVIDER_get0_provider_ctx(EVP_CIPHER_get0_provider(fetched_.get()))), {free_context_}};
}

}  // namespace ternmq::tls
