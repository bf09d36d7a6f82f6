#include "ctl/support/toml_text.hpp"

#include <fmt/format.h>

namespace ternmq::ctl {
namespace {

constexpr std::size_t one_line_bytes_max = 100;

std::string in_quotes(std::string_view text) {
  std::string quoted = "\"";
  for (const char c : text) {
    if (c == '"' || c == '\\') {
      quoted.append({'\\', c});
    } else if (static_cast<unsigned char>(c) < ' ' || c == '\x7F') {
      quoted += fmt::format("\\u{:04X}", static_cast<unsigned>(c));
    } else {
      quoted += c;
    }
  }
  return quoted + '"';
}

template <typename Items, typename Show>
std::vector<std::string> shown(const Items& items, Show show) {
  std::vector<std::string> texts;
  std::ranges::transform(items, std::back_inserter(texts), show);
  return texts;
}

std::string list_of(const std::vector<std::string>& items) {
  const std::string line = fmt::format("[{}]", fmt::join(items, ", "));
  return line.size() <= one_line_bytes_max ? line : fmt::format("[\n  {},\n]", fmt::join(items, ",\n  "));
}

struct TomlValue {
  const config::FieldSpec& spec;

  std::string operator()(const std::integral auto* value) const { return fmt::format("{}", *value); }
  std::string operator()(const std::string* value) const { return in_quotes(*value); }
  std::string operator()(const config::File* value) const { return in_quotes(value->path); }
  std::string operator()(config::Choice choice) const { return in_quotes(spec.all_choices()[*choice.index]); }
  std::string operator()(const std::vector<std::string>* value) const { return list_of(shown(*value, in_quotes)); }

  std::string operator()(const std::vector<Network>* value) const {
    return list_of(shown(*value, [](const Network& it) { return in_quotes(to_string(it)); }));
  }

  std::string operator()(const std::map<std::string, std::string>* value) const {
    const auto entry = [](const auto& it) { return in_quotes(it.first) + " = " + in_quotes(it.second); };
    return fmt::format("{{ {} }}", fmt::join(shown(*value, entry), ", "));
  }
};

}  // namespace

std::string toml_value(const config::FieldSpec& spec, const config::Slot& slot) {
  return std::visit(TomlValue{spec}, slot);
}

}  // namespace ternmq::ctl
