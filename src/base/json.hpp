// The JSON value type, and the function that serialises it. To build a value, include <nlohmann/json.hpp> too. It is
// slow to compile, so keep it out of headers that many files include.
#pragma once
#include <nlohmann/json_fwd.hpp>
#include <string>

namespace ternmq {

// Keeps members in the order of insertion. Beware of braces: Json{} is null and Json{value} is an array.
using Json = nlohmann::ordered_json;

// One line of printable ASCII, which is safe for a terminal. Invalid UTF-8 becomes U+FFFD, where dump() would abort.
[[nodiscard]] std::string to_json_text(const Json& value);

}  // namespace ternmq
