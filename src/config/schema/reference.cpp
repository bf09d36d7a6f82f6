// Renders the schema as Markdown.
#include <fmt/core.h>

#include "base/text.hpp"
#include "config/schema/schema.hpp"

namespace ternmq::config {
namespace {

// A field's "values" and "default" cells.
struct Cells {
  const FieldSpec& spec;

  std::string operator()(const bool* value) const { return fmt::format("true, false | {}", *value); }
  std::string operator()(const std::unsigned_integral auto* value) const {
    const bool is_none = spec.max_is_none && *value == spec.max;
    return fmt::format("{} to {} | {}", spec.min, spec.max, is_none ? "none" : fmt::format("{}", *value));
  }
  std::string operator()(const std::string* value) const { return fmt::format("text | {}", *value); }
  std::string operator()(const std::vector<std::string>* value) const {
    return value->empty() ? "list | " : fmt::format("list | `{}`", value->front());
  }
  std::string operator()(const std::vector<Network>* /*value*/) const { return "list of networks | "; }
  std::string operator()(const std::map<std::string, std::string>* /*value*/) const { return "table | "; }
  std::string operator()(const File* /*value*/) const { return "file | "; }
  std::string operator()(Choice choice) const {
    std::string values;
    const auto names = split(spec.choices, '|');
    for (const std::string_view name : names) {
      values += fmt::format("{}{}", values.empty() ? "" : ", ", name);
    }
    return fmt::format("{} | {}", values, names[*choice.index]);
  }
};

template <typename Owner>
std::string table(std::string_view heading, const Section<Owner>& section, Owner& defaults) {
  std::string text = fmt::format(
      "### `{}`\n\n| Key | Values | Default | In mosquitto.conf | Meaning |\n|---|---|---|---|---|\n", heading);
  for (const auto& [slot, spec] : section.fields) {
    const std::string option = spec.mosquitto.empty() ? "" : fmt::format("`{}`", spec.mosquitto);
    text +=
        fmt::format("| `{}` | {} | {} | {} |\n", spec.name, std::visit(Cells{spec}, slot(defaults)), option, spec.help);
  }
  return text + "\n";
}

}  // namespace

std::string markdown_reference() {
  Listener listener;
  RuleEntry rule;
  Config config;
  std::string text = table("[[listener]]", listener_section, listener);
  text += table("[[rule]]", rule_section, rule);
  Bridge bridge;
  BridgeTopic topic;
  text += table("[[bridge]]", bridge_section, bridge);
  text += table("[[bridge.topic]]", bridge_topic_section, topic);
  for_each_single_section(config, [&](const auto& section, auto& owner) {
    text += table(fmt::format("[{}]", section.name), section, owner);
  });
  text.pop_back();
  return text;
}

}  // namespace ternmq::config
