// Encryption at rest: AES-256-XTS over every block of every file except `envelope`, which detects a wrong key.
#pragma once
#include <memory>
#include <optional>

#include "storage/volume/volume.hpp"

namespace ternmq::storage {

using DiskKey = std::array<std::uint8_t, 32>;

// A key file is one line: this, and 64 hexadecimal digits.
inline constexpr std::string_view disk_key_prefix = "ternmq-disk-key-1:";
[[nodiscard]] std::optional<DiskKey> parse_disk_key(std::string_view text);

// Returns a view that encrypts and decrypts, if there is a key. On an empty volume it records whether there is one.
[[nodiscard]] Outcome<std::unique_ptr<Volume>> unwrap(Volume& volume, const std::optional<DiskKey>& key);
[[nodiscard]] bool is_encrypted(Volume& volume);

}  // namespace ternmq::storage
