// Computes password hashes with libcrypto and libargon2.
#pragma once
#include <optional>

#include "base/bytes.hpp"
#include "config/model/config.hpp"

namespace ternmq::tls {

// The digest of `password` under the scheme, rounds and salt of `recipe`. Nothing if memory is short.
[[nodiscard]] std::optional<config::PasswordHash::Digest> hash_password(const config::PasswordHash& recipe,
                                                                        Bytes password);
// PBKDF2 with a new salt, in the form that Mosquitto 2.0 reads too. The default is as costly as Mosquitto 2.1's.
[[nodiscard]] std::optional<config::PasswordHash> hash_new_password(Bytes password, std::uint32_t rounds = 1000);

}  // namespace ternmq::tls
