// The key that names a session, in memory and on disk: a namespace, a NUL, and the client id.
#pragma once
#include <cstdint>
#include <string>
#include <string_view>

#include "config/model/config.hpp"

namespace ternmq::session_key {

inline constexpr char separator = '\0';
inline constexpr std::string_view bridge_namespace = "b";
inline constexpr std::string_view control_namespace = "l";

inline std::string make(std::string_view name_space, std::string_view client_id) {
  return std::string(name_space).append(1, separator).append(client_id);
}

inline bool is_valid(std::string_view key) { return key.contains(separator); }
inline std::string_view namespace_of(std::string_view key) { return key.substr(0, key.find(separator)); }
inline std::string_view client_id_of(std::string_view key) { return key.substr(key.find(separator) + 1); }

// With a TOML configuration, plain and TLS listeners have separate namespaces. With `ClientIdScope::identity`, so does
// each identity.
inline std::string namespace_for(const config::Config& config, const config::Listener& listener,
                                 std::string_view identity, bool has_certificate) {
  if (listener.is_control) {
    return std::string(control_namespace);
  }
  const bool is_plain = config.dialect == config::Dialect::ternmq && listener.transport == config::Transport::plain;
  std::string name = is_plain ? "p" : "";
  if (config.server.client_id_scope == config::ClientIdScope::identity) {
    name.append(has_certificate ? "c" : "u").append(identity);
  }
  return name;
}

// For a stored session whose key another session has taken. No login can reach it.
inline std::string unreachable_namespace(std::uint64_t owner) { return "x" + std::to_string(owner); }

}  // namespace ternmq::session_key
