// The cryptography of Network Time Security (RFC 8915): the TLS side of its key exchange, and AES-SIV-CMAC-256.
#pragma once
#include <array>
#include <expected>
#include <optional>
#include <string>

#include "base/pinned.hpp"
#include "base/time.hpp"
#include "tls/crypto/openssl.hpp"

namespace ternmq::tls {

struct NtsKey {
  NtsKey() = default;
  NtsKey(const NtsKey&) = default;
  NtsKey& operator=(const NtsKey&) = default;
  ~NtsKey() { OPENSSL_cleanse(bytes.data(), bytes.size()); }

  std::array<std::uint8_t, 32> bytes{};
};

using SivTag = std::array<std::uint8_t, 16>;

// For a request, which encrypts nothing. The header and the nonce are not empty.
[[nodiscard]] std::optional<SivTag> siv_authenticate(const NtsKey& key, Bytes header, Bytes nonce);
// `sealed` is the tag and then the ciphertext. Nothing if it is not authentic.
[[nodiscard]] std::optional<std::string> siv_open(const NtsKey& key, Bytes header, Bytes nonce, Bytes sealed);

// An error completes the sentence "the file ...".
[[nodiscard]] std::expected<Owned<SSL_CTX>, std::string> make_nts_context(std::string_view authorities_pem);

// One connection to a key server.
class NtsExchange : Pinned {
 public:
  // If the time is not known, `time` is a lower bound, and a certificate that is not valid yet is accepted.
  NtsExchange(SSL_CTX& context, const std::string& host, WallTime time, bool is_time_known, std::string request);

  // Takes what the server sent, which at first is nothing. An error says why the exchange has failed.
  [[nodiscard]] std::expected<void, std::string> advance(Bytes wire);
  [[nodiscard]] std::string take_output();
  // The response received so far.
  [[nodiscard]] const std::string& response() const { return response_; }
  [[nodiscard]] bool export_keys(NtsKey& to_server, NtsKey& to_client) const;

 private:
  Owned<SSL> ssl_;
  std::string request_;
  std::string response_;
};

}  // namespace ternmq::tls
