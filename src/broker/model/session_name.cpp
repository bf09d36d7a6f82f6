#include "broker/model/session_name.hpp"

#include <algorithm>

namespace ternmq::broker {
namespace {

// The identity's offset in the key, or the key's size if it must be stored after the key. Only two places are likely:
// the end of the namespace and the end of the client id.
std::size_t place_of(std::string_view identity, std::string_view key) {
  for (const std::string_view start : {session_key::namespace_of(key), key}) {
    if (start.ends_with(identity)) {
      return start.size() - identity.size();
    }
  }
  return key.size();
}

}  // namespace

std::string address_of(const config::Listener& listener) {
  if (!listener.path.empty()) {
    return listener.path;
  }
  if (listener.bind.empty() && listener.family != config::Family::both) {
    return listener.family == config::Family::ipv4 ? "0.0.0.0" : "::";
  }
  return listener.bind.empty() ? "" : std::ranges::min(listener.bind);
}

SessionName::SessionName(std::string_view key, const Principal& principal)
    : key_size_(static_cast<std::uint32_t>(key.size())),
      identity_at_(static_cast<std::uint32_t>(place_of(principal.identity, key))),
      identity_size_(static_cast<std::uint32_t>(principal.identity.size())),
      listener_(principal.listener),
      role_(principal.role),
      has_certificate_(principal.has_certificate) {
  text_.reset(new char[std::max(key_size_, identity_at_ + identity_size_)]);  // NOLINT(modernize-make-unique)
  std::ranges::copy(key, text_.get());
  std::ranges::copy(principal.identity, text_.get() + identity_at_);
}

}  // namespace ternmq::broker
