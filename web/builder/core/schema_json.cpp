#include "schema_json.hpp"

#include "base/json.hpp"
#include "config/schema/schema.hpp"

namespace ternmq::web {
namespace {

using namespace config;

std::vector<std::string> as_json_texts(const auto& texts) {
  std::vector<std::string> items;
  std::ranges::transform(texts, std::back_inserter(items), to_json_text);
  return items;
}

// Adds a field's kind, and its default as "usual".
struct Kind {
  JsonObject& json;
  const FieldFacts& facts;

  void operator()(const bool* value) const { json.text("kind", "boolean").plain("usual", *value); }
  void operator()(const std::unsigned_integral auto* value) const {
    json.text("kind", "number").plain("min", facts.min).plain("max", facts.max);
    if (facts.max_is_none && *value == facts.max) {
      json.text("usual", "∞");
    } else {
      json.plain("usual", std::uint64_t{*value});
    }
  }
  void operator()(const std::string* value) const { json.text("kind", "text").text("usual", *value); }
  void operator()(const std::vector<std::string>* value) const {
    json.text("kind", "list").list("usual", as_json_texts(*value));
  }
  void operator()(const std::vector<Network>* /*value*/) const { json.text("kind", "list").list("usual", {}); }
  void operator()(const std::map<std::string, std::string>* /*value*/) const { json.text("kind", "table"); }
  void operator()(const File* /*value*/) const { json.text("kind", "file"); }
  void operator()(Choice choice) const {
    const std::vector<std::string_view> names = split(facts.choices, '|');
    json.text("kind", "choice").text("usual", names[*choice.index]).list("choices", as_json_texts(names));
  }
};

template <typename Owner>
JsonObject describe(const Section<Owner>& section, Owner& defaults, bool repeats) {
  std::vector<std::string> fields;
  for (const auto& [slot, facts] : section.fields) {
    JsonObject json;
    json.text("name", facts.name).text("help", facts.help).text("mosquitto", facts.mosquitto);
    std::visit(Kind{json.plain("needsHost", facts.needs_host), facts}, slot(defaults));
    fields.push_back(json.str());
  }
  return JsonObject().text("name", section.name).plain("repeats", repeats).list("fields", fields);
}

template <typename Owner>
JsonObject describe_list(const Section<Owner>& section) {
  Owner defaults;
  return describe(section, defaults, true);
}

}  // namespace

std::string schema_json() {
  std::vector<std::string> sections{describe_list(listener_section).str(), describe_list(rule_section).str()};
  Config defaults;
  for_each_single_section(
      defaults, [&](const auto& section, auto& owner) { sections.push_back(describe(section, owner, false).str()); });
  sections.push_back(describe_list(bridge_section).raw("inner", describe_list(bridge_topic_section).str()).str());
  return JsonObject().text("version", TERNMQ_VERSION).list("sections", sections).str();
}

}  // namespace ternmq::web
