#include "tls/crypto/password.hpp"

#include <argon2.h>
#include <openssl/rand.h>

#include "tls/crypto/openssl.hpp"

namespace ternmq::tls {
namespace {

// The lanes are filled in turn, on the caller's thread. Without flags, the library changes neither input.
bool hash_with_argon2id(const config::PasswordHash& recipe, Bytes password, config::PasswordHash::Digest& digest) {
  argon2_context context{.out = digest.data(),
                         .outlen = recipe.digest_bytes,
                         .pwd = const_cast<std::uint8_t*>(password.data()),
                         .pwdlen = static_cast<std::uint32_t>(password.size()),
                         .salt = const_cast<std::uint8_t*>(recipe.salt.data()),
                         .saltlen = static_cast<std::uint32_t>(recipe.salt.size()),
                         .t_cost = recipe.rounds,
                         .m_cost = recipe.memory_kib,
                         .lanes = recipe.lanes,
                         .threads = 1,
                         .version = ARGON2_VERSION_13};
  return argon2_ctx(&context, Argon2_id) == ARGON2_OK;
}

}  // namespace

std::optional<config::PasswordHash::Digest> hash_password(const config::PasswordHash& recipe, Bytes password) {
  config::PasswordHash::Digest digest{};
  bool done = false;
  if (recipe.scheme == config::PasswordHash::Scheme::sha512) {
    const Owned<EVP_MD_CTX> sha(EVP_MD_CTX_new());
    done = sha != nullptr && EVP_DigestInit_ex(sha.get(), EVP_sha512(), nullptr) == 1 &&
           EVP_DigestUpdate(sha.get(), password.data(), password.size()) == 1 &&
           EVP_DigestUpdate(sha.get(), recipe.salt.data(), recipe.salt.size()) == 1 &&
           EVP_DigestFinal_ex(sha.get(), digest.data(), nullptr) == 1;
  } else if (recipe.scheme == config::PasswordHash::Scheme::argon2id) {
    done = hash_with_argon2id(recipe, password, digest);
  } else {
    done = PKCS5_PBKDF2_HMAC(reinterpret_cast<const char*>(password.data()), static_cast<int>(password.size()),
                             recipe.salt.data(), static_cast<int>(recipe.salt.size()), static_cast<int>(recipe.rounds),
                             EVP_sha512(), static_cast<int>(digest.size()), digest.data()) == 1;
  }
  return done ? std::optional{digest} : std::nullopt;
}

std::optional<config::PasswordHash> hash_new_password(Bytes password, std::uint32_t rounds) {
  // Mosquitto 2.0 reads only salts of this size.
  config::PasswordHash hash{.rounds = rounds, .salt = std::vector<std::uint8_t>(12)};
  const bool is_salted = RAND_bytes(hash.salt.data(), static_cast<int>(hash.salt.size())) == 1;
  const auto digest = hash_password(hash, password);
  if (!is_salted || !digest) {
    return std::nullopt;
  }
  hash.digest = *digest;
  return hash;
}

}  // namespace ternmq::tls
