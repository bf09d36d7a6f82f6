// Checks JSON Web Tokens (RFC 7519) against a listener's keys.
#pragma once
#include <expected>
#include <vector>

#include "config/model/config.hpp"
#include "platform/crypto.hpp"
#include "tls/crypto/openssl.hpp"

namespace ternmq::tls {

class TokenKeys {
 public:
  // Adds the keys' digests to the anchors. An error completes the sentence "the file ...".
  [[nodiscard]] std::expected<void, std::string> load(const config::Listener& listener, Trust& trust);

  // An error completes the sentence "its token ...".
  [[nodiscard]] std::expected<Claims, std::string> check(const config::Listener& listener, std::string_view token,
                                                         WallTime now) const;

 private:
  // Each key has one algorithm, so that a token cannot select a weaker one.
  struct Key {
    std::string_view algorithm;
    Owned<EVP_PKEY> key;
    Digest digest = 0;
  };

  [[nodiscard]] static bool has_signed(const Key& key, Bytes message, Bytes signature);

  std::vector<Key> keys_;
};

}  // namespace ternmq::tls
