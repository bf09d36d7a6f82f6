#include "tls/channel/ticket_keys.hpp"

#include <fmt/core.h>
#include <openssl/core_names.h>
#include <openssl/rand.h>

#include <algorithm>

namespace ternmq::tls {
namespace {

// Raise it when `TicketData` changes. Clients with older tickets then make a full handshake.
constexpr int ticket_version = 1;
constexpr int iv_bytes = 16;

OSSL_PARAM sha256_as(const char* name) {
  return OSSL_PARAM_construct_utf8_string(name, const_cast<char*>("SHA256"), 0);
}

}  // namespace

TicketKeys::TicketKeys(const TicketSecrets& secrets, const config::Listener& listener) {
  const Owned<EVP_KDF> hkdf(EVP_KDF_fetch(nullptr, OSSL_KDF_NAME_HKDF, nullptr));
  const std::string label = fmt::format("ternmq tickets {} for port {}", ticket_version, listener.port);
  for (std::size_t i = 0; i < keys_.size(); ++i) {
    const Owned<EVP_KDF_CTX> context(EVP_KDF_CTX_new(hkdf.get()));
    const std::array parameters{
        sha256_as(OSSL_KDF_PARAM_DIGEST), octets(OSSL_KDF_PARAM_SALT, secrets[i]),
        octets(OSSL_KDF_PARAM_KEY,
               to_bytes(listener.psk_file.given() ? listener.psk_file.content : listener.key.content)),
        octets(OSSL_KDF_PARAM_INFO, to_bytes(label)), end_of_parameters};
    is_derived_ =
        is_derived_ && context != nullptr &&
        EVP_KDF_derive(context.get(), reinterpret_cast<std::uint8_t*>(&keys_[i]), sizeof(Key), parameters.data()) == 1;
  }
}

bool TicketKeys::start(const Key& key, const std::uint8_t* iv, EVP_CIPHER_CTX& cipher, EVP_MAC_CTX& mac,
                       bool seals) const {
  const std::array parameters{sha256_as(OSSL_MAC_PARAM_DIGEST), octets(OSSL_MAC_PARAM_KEY, key.mac), end_of_parameters};
  return is_usable() && EVP_CipherInit_ex2(&cipher, aes_.get(), key.cipher.data(), iv, seals ? 1 : 0, nullptr) == 1 &&
         EVP_MAC_CTX_set_params(&mac, parameters.data()) == 1;
}

int TicketKeys::start_sealing(std::uint8_t* name, std::uint8_t* iv, EVP_CIPHER_CTX& cipher, EVP_MAC_CTX& mac) const {
  std::ranges::copy(keys_[0].name, name);
  return RAND_bytes(iv, iv_bytes) == 1 && start(keys_[0], iv, cipher, mac, true) ? 1 : -1;
}

int TicketKeys::start_opening(const std::uint8_t* name, const std::uint8_t* iv, EVP_CIPHER_CTX& cipher,
                              EVP_MAC_CTX& mac) const {
  for (const Key& key : keys_) {
    if (std::equal(key.name.begin(), key.name.end(), name)) {
      return start(key, iv, cipher, mac, false) ? 1 : -1;
    }
  }
  return 0;
}

}  // namespace ternmq::tls
