#include "base/json.hpp"

#include <nlohmann/json.hpp>

namespace ternmq {

std::string to_json_text(const Json& value) {
  return value.dump(-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace);
}

}  // namespace ternmq
