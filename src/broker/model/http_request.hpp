// Parses the head of an HTTP/1 request, which is all that the metrics endpoint and the WebSocket handshake need.
#pragma once
#include <algorithm>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/text.hpp"

namespace ternmq::broker {

// It borrows the head.
class HttpRequest {
 public:
  // The head ends before its empty line.
  [[nodiscard]] static std::optional<HttpRequest> parse(std::string_view head) {
    HttpRequest request;
    request.lines_ = split(head, '\n');
    const std::vector<std::string_view> words = split(trim(request.lines_.front()), ' ');
    if (words.size() != 3 || !words[2].starts_with("HTTP/1.")) {
      return std::nullopt;
    }
    request.method = words[0];
    request.path = words[1].substr(0, words[1].find('?'));
    return request;
  }

  // The comma-separated values of all headers with that name. `name` must be in lower case.
  [[nodiscard]] std::vector<std::string_view> values(std::string_view name) const {
    std::vector<std::string_view> items;
    for (const std::string_view line : lines_) {
      if (line.find(':') == name.size() && to_lower(line.substr(0, name.size())) == name) {
        for (const std::string_view item : split(line.substr(name.size() + 1), ',')) {
          items.push_back(trim(item));
        }
      }
    }
    return items;
  }

  // Ignores case. Both arguments must be in lower case.
  [[nodiscard]] bool has(std::string_view name, std::string_view value) const {
    return std::ranges::any_of(values(name), [&](std::string_view it) { return to_lower(it) == value; });
  }

  // Whether a header has exactly this name, including its case.
  [[nodiscard]] bool has_exact_header(std::string_view name) const {
    return std::ranges::any_of(lines_, [&](std::string_view it) { return it.substr(0, it.find(':')) == name; });
  }

  std::string_view method;
  std::string_view path;

 private:
  std::vector<std::string_view> lines_;
};

}  // namespace ternmq::broker
