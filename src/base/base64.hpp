// Padded standard base64, for the configuration code, which has no OpenSSL.
#pragma once
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/bytes.hpp"

namespace ternmq {

std::string encode_base64(Bytes bytes);
[[nodiscard]] std::optional<std::vector<std::uint8_t>> decode_base64(std::string_view text);

}  // namespace ternmq
