// The password file: Mosquitto's format, one "name:hash" to a line.
#pragma once
#include <string>

#include "config/model/files.hpp"

namespace ternmq::config {

// Every login attempt computes the hash, so its cost is limited.
inline constexpr std::uint32_t password_rounds_max = 1'000'000;
inline constexpr std::uint32_t password_memory_kib_max = 256 * kib;

[[nodiscard]] inline bool is_affordable(const PasswordHash& hash) {
  return hash.cost() <= password_rounds_max && hash.memory_kib <= password_memory_kib_max;
}

// "$6$salt$digest", "$7$rounds$salt$digest" or "$argon2id$v=19$m=KIB,t=PASSES,p=LANES$salt$digest". The caller bounds
// the cost.
[[nodiscard]] std::optional<PasswordHash> parse_hash(std::string_view text);

// A bad line is an error under TOML. Under a mosquitto.conf it is skipped with a warning.
Accounts read_password_file(const File& file, Dialect dialect, Report& report);

std::string to_string(const PasswordHash& hash);

}  // namespace ternmq::config
