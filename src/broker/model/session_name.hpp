// A session's key and the principal that owns it, in one small allocation: a fleet keeps millions of these.
#pragma once
#include <cstdint>
#include <memory>
#include <string_view>

#include "broker/model/principal.hpp"
#include "platform/session_key.hpp"

namespace ternmq::broker {

// The bind address or socket path. A stored session keeps it to tell apart listeners on the same port.
[[nodiscard]] std::string address_of(const config::Listener& listener);

class SessionName {
 public:
  SessionName(std::string_view key, const Principal& principal);

  [[nodiscard]] std::string_view key() const { return {text_.get(), key_size_}; }
  [[nodiscard]] std::string_view identity() const { return {text_.get() + identity_at_, identity_size_}; }
  [[nodiscard]] Principal principal() const { return {std::string(identity()), listener_, role_, has_certificate_}; }
  [[nodiscard]] Actor actor() const {
    return {identity(), session_key::client_id_of(key()), listener_, role_, has_certificate_};
  }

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
