// Computes password hashes with libcrypto and libargon2.
#pragma once
#include <optional>

#include "base/bytes.hpp"
#include "config/model/config.hpp"

namespace ternmq::tls {

// The digest of `password` under the scheme, rounds and salt of `recipe`. Nothing if memory is short.
[[nodiscard]] std::optional<config::PasswordHash::Digest> hash_password(const config::PasswordHash& recipe,
                                                                        Bytes password);

}  // namespace ternmq::tls
