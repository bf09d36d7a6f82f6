#include "base/log_ring.hpp"

#include <nlohmann/json.hpp>

namespace ternmq {

Json LogLine::to_json() const {
  return {{"time", to_iso_time(at)}, {"level", log_level_names[std::to_underlying(level)]}, {"message", text}};
}

std::string LogLine::to_json_line() const { return to_json_text(to_json()); }

}  // namespace ternmq
