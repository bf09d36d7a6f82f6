#include "config/rights.hpp"

#include <fmt/core.h>

#include "base/text.hpp"

namespace ternmq::config {

std::optional<Role> listed_role(const Access& access, std::string_view identity) {
  for (const auto& [role, listed] :
       {std::pair{Role::management, &access.management}, std::pair{Role::operator_role, &access.operators},
        std::pair{Role::service, &access.services}}) {
    if (std::ranges::count(*listed, identity) != 0) {
      return role;
    }
  }
  return std::nullopt;
}

std::string as_written(const Rule& rule, Dialect dialect, bool is_publish) {
  const bool is_toml = dialect == Dialect::ternmq;
  std::string pattern;
  for (const char c : rule.pattern) {
    if (c == identity_mark) {
      pattern += is_toml ? "{id}" : "%u";
    } else {
      pattern += c == client_id_mark ? "%c" : std::string(1, c);
    }
  }
  const bool denies = rule.effect == Effect::deny;
  if (is_toml) {
    return fmt::format("{}{} = [{}]", denies ? R"(effect = "deny", )" : "", is_publish ? "publish" : "subscribe",
                       to_json_text(pattern));
  }
  const std::string access = std::string(rule.subscribe ? "read" : "") + (rule.publish ? "write" : "");
  return fmt::format("{} {}", denies ? "deny" : access, pattern);
}

}  // namespace ternmq::config
