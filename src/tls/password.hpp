// Computes password hashes with libcrypto.
#pragma once
#include <optional>

#include "base/bytes.hpp"
#include "config/policy.hpp"

namespace ternmq::tls {

// The digest of `password` under the scheme, rounds and salt of `recipe`.
[[nodiscard]] std::optional<config::PasswordHash::Digest> hash_password(const config::PasswordHash& recipe,
                                                                        Bytes password);

}  // namespace ternmq::tls
