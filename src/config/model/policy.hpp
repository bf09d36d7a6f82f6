// Who may log in and what they may do, as data. TOML rules and Mosquitto's files both end up here.
#pragma once
#include <algorithm>
#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "config/model/rules.hpp"

namespace ternmq::config {

enum class Role : std::uint8_t { device, service, operator_role, management };
inline constexpr std::array<std::string_view, 4> role_names{"device", "service", "operator", "management"};

// A certificate carries a role as the organisational unit "ternmq:ROLE".
inline constexpr std::string_view role_unit_prefix = "ternmq:";

struct Policy {
  std::map<std::string, Rules, std::less<>> by_identity;
  Rules anonymous;
  std::array<Rules, role_names.size()> by_role;
  Rules everyone;

  bool operator==(const Policy&) const = default;
};

struct PasswordHash {
  enum class Scheme : std::uint8_t { sha512, pbkdf2_sha512, argon2id };
  using Digest = std::array<std::uint8_t, 64>;

  Scheme scheme = Scheme::pbkdf2_sha512;
  std::uint32_t rounds = 1;  // Under Argon2, the passes over its memory.
  std::vector<std::uint8_t> salt;
  Digest digest{};  // Zeros follow a shorter one.

  // Only Argon2 has these.
  std::uint8_t digest_bytes = 64;
  std::uint8_t lanes = 1;
  std::uint32_t memory_kib = 0;

  // The time that a check takes, in PBKDF2 rounds. Allocating 1 KiB, or one Argon2 pass over it, costs about one round.
  [[nodiscard]] std::uint32_t cost() const {
    const std::uint64_t all = scheme == Scheme::argon2id ? memory_kib * (std::uint64_t{rounds} + 1) : rounds;
    return static_cast<std::uint32_t>(std::min<std::uint64_t>(all, UINT32_MAX));
  }

  bool operator==(const PasswordHash&) const = default;
};

using Accounts = std::map<std::string, PasswordHash, std::less<>>;

// Replaces each `written` in a pattern with `mark`.
inline std::string with_mark(std::string pattern, std::string_view written, char mark) {
  for (std::size_t at = pattern.find(written); at != std::string::npos; at = pattern.find(written, at)) {
    pattern.replace(at, written.size(), 1, mark);
  }
  return pattern;
}

}  // namespace ternmq::config
