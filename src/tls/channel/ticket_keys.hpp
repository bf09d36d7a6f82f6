// The keys that protect one listener's session tickets.
#pragma once
#include <array>

#include "config/model/config.hpp"
#include "platform/crypto.hpp"
#include "tls/crypto/openssl.hpp"

namespace ternmq::tls {

// They come from the broker's secrets and the listener's private key, so neither a backup nor the key alone can forge
// a ticket.
class TicketKeys : Pinned {
 public:
  TicketKeys(const TicketSecrets& secrets, const config::Listener& listener);
  ~TicketKeys() { OPENSSL_cleanse(keys_.data(), sizeof(keys_)); }

  [[nodiscard]] bool is_usable() const { return is_derived_ && aes_ != nullptr; }
  // These two take and return what the callback of SSL_CTX_set_tlsext_ticket_key_evp_cb does.
  [[nodiscard]] int start_sealing(std::uint8_t* name, std::uint8_t* iv, EVP_CIPHER_CTX& cipher, EVP_MAC_CTX& mac) const;
  [[nodiscard]] int start_opening(const std::uint8_t* name, const std::uint8_t* iv, EVP_CIPHER_CTX& cipher,
                                  EVP_MAC_CTX& mac) const;

 private:
  struct Key {
    std::array<std::uint8_t, 16> name;
    std::array<std::uint8_t, 32> cipher;
    std::array<std::uint8_t, 32> mac;
  };

  [[nodiscard]] bool start(const Key& key, const std::uint8_t* iv, EVP_CIPHER_CTX& cipher, EVP_MAC_CTX& mac,
                           bool seals) const;

  std::array<Key, 2> keys_{};  // The current one is first.
  Owned<EVP_CIPHER> aes_{EVP_CIPHER_fetch(nullptr, "AES-256-CBC", nullptr)};
  bool is_derived_ = true;  // False only if libcrypto ran out of memory.
};

}  // namespace ternmq::tls
