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

// A setting at its default is left out, so that a new setting changes no fingerprint and upsets no older kernel.
[[nodiscard]] std::string write_body(const Config& config);

// What the key that seals a stored configuration is made from. An unchanged file must give the same bytes in every
// release, so this is the body that version 1 had for it, without what differs from one start to the next.
[[nodiscard]] std::string write_sealing_body(Config config);

// One policy, as a body has it.
[[nodiscard]] std::string write_policy(const Policy& policy);
[[nodiscard]] std::optional<Policy> read_policy(std::string_view text);

// The result is canonical. An error is a clause that starts with "the configuration".
[[nodiscard]] std::expected<Config, std::string> read_body(std::string_view body, std::uint32_t version = blob_version);

}  // namespace ternmq::config
