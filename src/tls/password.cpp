#include "tls/password.hpp"

#include "tls/openssl.hpp"

namespace ternmq::tls {

std::optional<config::PasswordHash::Digest> hash_password(const config::PasswordHash& recipe, Bytes password) {
  config::PasswordHash::Digest digest{};
  bool done = false;
  if (recipe.scheme == config::PasswordHash::Scheme::sha512) {
    const Owned<EVP_MD_CTX> sha(EVP_MD_CTX_new());
    done = sha != nullptr && EVP_DigestInit_ex(sha.get(), EVP_sha512(), nullptr) == 1 &&
           EVP_DigestUpdate(sha.get(), password.data(), password.size()) == 1 &&
           EVP_DigestUpdate(sha.get(), recipe.salt.data(), recipe.salt.size()) == 1 &&
           EVP_DigestFinal_ex(sha.get(), digest.data(), nullptr) == 1;
  } else {
    done = PKCS5_PBKDF2_HMAC(reinterpret_cast<const char*>(password.data()), static_cast<int>(password.size()),
                             recipe.salt.data(), static_cast<int>(recipe.salt.size()), static_cast<int>(recipe.rounds),
                             EVP_sha512(), static_cast<int>(digest.size()), digest.data()) == 1;
  }
  return done ? std::optional{digest} : std::nullopt;
}

}  // namespace ternmq::tls
