// A session's key and the principal that has it, in one small block: a fleet keeps millions of these.
#pragma once
#include <cstdint>
#include <memory>
#include <string_view>

#include "broker/model/principal.hpp"

namespace ternmq::broker {

// A session's key is its namespace, a NUL, and the client id.
inline std::string_view client_id_in(std::string_view session_key) {
  return session_key.substr(session_key.find('\0') + 1);
}

// The namespace and its NUL. Under TOML a plain listener's sessions never meet a TLS listener's, nor one identity's
// another's.
[[nodiscard]] std::string session_key_prefix(const config::Config& config, const config::Listener& listener,
                                             const Principal& principal);
// Tells listeners of one port apart, in a stored session.
[[nodiscard]] std::string address_of(const config::Listener& listener);

class SessionName {
 public:
  SessionName(std::string_view key, const Principal& principal);

  [[nodiscard]] std::string_view key() const { return {text_.get(), key_size_}; }
  [[nodiscard]] std::string_view identity() const { return {text_.get() + identity_at_, identity_size_}; }
  [[nodiscard]] Principal principal() const { return {std::string(identity()), listener_, role_, has_certificate_}; }
  [[nodiscard]] Actor actor() const { return {identity(), client_id_in(key()), listener_, role_, has_certificate_}; }

 private:
  // The key, then the identity unless the key contains it.
  std::unique_ptr<char[]> text_;  // NOLINT(modernize-avoid-c-arrays): a string would be twice the size.
  std::uint32_t key_size_;
  std::uint32_t identity_at_;
  std::uint32_t identity_size_;
  ListenerIndex listener_;
  config::Role role_;
  bool has_certificate_;
};

}  // namespace ternmq::broker
