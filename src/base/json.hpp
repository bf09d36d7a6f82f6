// Writes JSON, for code that has no library for it.
#pragma once
#include <fmt/core.h>

#include <concepts>
#include <span>
#include <string>
#include <string_view>

#include "base/text.hpp"

namespace ternmq {

class JsonObject {
 public:
  JsonObject& text(std::string_view name, std::string_view value) { return raw(name, to_json_text(value)); }
  // A number or a truth value.
  JsonObject& plain(std::string_view name, std::integral auto value) { return raw(name, fmt::format("{}", value)); }
  JsonObject& raw(std::string_view name, std::string_view json) {
    members_.append(members_.empty() ? "" : ",").append(to_json_text(name)).append(":").append(json);
    return *this;
  }
  JsonObject& list(std::string_view name, std::span<const std::string> items) {
    std::string json = "[";
    for (const std::string& item : items) {
      json.append(json.size() == 1 ? "" : ",").append(item);
    }
    return raw(name, json + "]");
  }

  [[nodiscard]] std::string str() const { return "{" + members_ + "}"; }

 private:
  std::string members_;
};

}  // namespace ternmq
