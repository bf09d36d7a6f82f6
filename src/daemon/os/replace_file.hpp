// Writes a file so that a crash leaves the old content or the new, never a part.
#pragma once
#include <sys/types.h>

#include <cstdint>
#include <expected>
#include <string>
#include <string_view>

namespace ternmq::host {

// What the new file takes over from one that exists.
enum class Inherits : std::uint8_t { nothing, mode, mode_and_owner };

// A symlink keeps pointing at the file. An error starts with "cannot write".
[[nodiscard]] std::expected<void, std::string> replace_file(const std::string& path, std::string_view content,
                                                            mode_t mode, Inherits inherits);

}  // namespace ternmq::host
