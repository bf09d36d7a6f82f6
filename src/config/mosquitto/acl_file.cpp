#include "config/mosquitto/acl_file.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.hpp"
#include "mqtt/topic.hpp"

namespace ternmq::config {
namespace {

constexpr std::array<std::string_view, 3> keywords{"user", "topic", "pattern"};
constexpr std::array<std::string_view, 4> access_words{"read", "write", "readwrite", "deny"};

// "[read|write|readwrite|deny] FILTER"
std::optional<Rule> read_rule(std::string_view text, const Source& where, Report& report) {
  std::string_view access = take_word(text);
  if (text.empty()) {
    text = std::exchange(access, "readwrite");
  }
  if (std::ranges::find(access_words, access) == access_words.end()) {
    report.error(where, fmt::format("{} is not an access type", quote(access)),
                 suggest(access, access_words, "a filter with a space needs read, write, readwrite or deny before it"));
    return std::nullopt;
  }
  if (const mqtt::Violation* fault = mqtt::check_topic_filter(text)) {
    report.error(where, fmt::format("{} is not a topic filter: {}", quote(text), fault->text),
                 "+ and # must fill a whole level, and # must be last; a comment needs a line of its own");
    return std::nullopt;
  }
  return Rule{.effect = access == "deny" ? Effect::deny : Effect::allow,
              .publish = access != "read",
              .subscribe = access != "write",
              .pattern = std::string(text)};
}

}  // namespace

Policy read_acl_file(const File& file, Report& report) {
  warn_where_mosquitto_differs(file, report);
  Policy policy;
  Rules* current = &policy.anonymous;
  for (const Line& line : lines_of(file)) {
    if (line.is_blank_or_comment()) {
      continue;
    }
    std::string_view rest = line.text;
    const std::string_view keyword = take_word(rest);
    if (std::ranges::find(keywords, keyword) == keywords.end()) {
      report.error(line.source, fmt::format("{} is not an ACL keyword", quote(keyword)),
                   suggest(keyword, keywords, "start the line with user, topic or pattern"));
    } else if (keyword == "user") {
      if (rest.empty() || !is_clean_utf8(rest)) {
        report.error(line.source, "user has no name in UTF-8", "write user NAME, and save the file as UTF-8");
      } else if (rest.contains(" #")) {
        report.warn(line.source, fmt::format("the user's whole name is {}", quote(rest)),
                    "give a comment a line of its own");
      }
      current = &policy.by_identity[std::string(rest)];
    } else if (auto rule = read_rule(rest, line.source, report)) {
      if (keyword == "pattern") {
        rule->pattern = with_mark(with_mark(rule->pattern, "%u", identity_mark), "%c", client_id_mark);
      }
      (keyword == "pattern" ? policy.everyone : *current).push_back(std::move(*rule));
    }
  }
  return policy;
}

}  // namespace ternmq::config
