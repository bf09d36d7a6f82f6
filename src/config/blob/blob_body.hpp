// The settings inside a blob, as named values. docs/packing.md has the format.
#pragma once
#include <array>
#include <expected>
#include <string>
#include <string_view>

#include "config/blob/blob.hpp"

namespace ternmq::config {

// Rules are stored as one list of patterns for each kind.
struct RuleKind {
  std::string_view name;
  Effect effect;
  bool publish;
};

inline constexpr std::array<RuleKind, 4> rule_kinds{{
    {"allow_publish", Effect::allow, true},
    {"allow_subscribe", Effect::allow, false},
    {"deny_publish", Effect::deny, true},
    {"deny_subscribe", Effect::deny, false},
}};

// Most significant byte first.
void append_u32(std::string& out, std::size_t number);

// Defaults are left out, so that adding a setting changes no fingerprint, and older kernels can still read the blob.
[[nodiscard]] std::string write_body(const Config& config);

// The input for deriving the key that encrypts a stored configuration. An unchanged file must give the same bytes in
// every release, so this is its version 1 body, without the settings that can differ between starts.
[[nodiscard]] std::string write_sealing_body(Config config);

// Encodes one policy as in a body.
[[nodiscard]] std::string write_policy(const Policy& policy);
[[nodiscard]] std::optional<Policy> read_policy(std::string_view text);

// The result is canonical. An error is a clause that starts with "the configuration".
[[nodiscard]] std::expected<Config, std::string> read_body(std::string_view body, std::uint32_t version = blob_version);

}  // namespace ternmq::config
