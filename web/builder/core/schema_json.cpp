#include "schema_json.hpp"

#include <nlohmann/json.hpp>
#include "base/json.hpp"
#include "base/text.hpp"
#include "config/schema/schema.hpp"

namespace ternmq::web {
namespace {

using namespace config;

// Adds a field's kind, and its default as "usual".
struct Kind {
  Json& json;
  const FieldSpec& spec;

  void operator()(const bool* value) const { json.update(Json{{"kind", "boolean"}, {"usual", *value}}); }
  void operator()(const std::unsigned_integral auto* value) const {
    const Json usual = spec.max_is_none && *value == spec.max ? Json("∞") : Json(*value);
    json.update(Json{{"kind", "number"}, {"min", spec.min}, {"max", spec.max}, {"usual", usual}});
  }
  void operator()(const std::string* value) const { json.update(Json{{"kind", "text"}, {"usual", *value}}); }
  void operator()(const std::vector<std::string>* value) const {
    json.update(Json{{"kind", "list"}, {"usual", *value}});
  }
  void operator()(const std::vector<Network>* /*value*/) const {
    json.update(Json{{"kind", "list"}, {"usual", Json::array()}});
  }
  void operator()(const std::map<std::string, std::string>* /*value*/) const { json.update(Json{{"kind", "table"}}); }
  void operator()(const File* /*value*/) const { json.update(Json{{"kind", "file"}}); }
  void operator()(Choice choice) const {
    const std::vector<std::string_view> names = split(spec.choices, '|');
    json.update(Json{{"kind", "choice"}, {"usual", names[*choice.index]}, {"choices", names}});
  }
};

template <typename Owner>
Json describe(const Section<Owner>& section, Owner& defaults, bool repeats) {
  Json fields = Json::array();
  for (const auto& [slot, spec] : section.fields) {
    Json json{{"name", spec.name}, {"help", spec.help}, {"mosquitto", spec.mosquitto}, {"needsHost", spec.needs_host}};
    std::visit(Kind{json, spec}, slot(defaults));
    fields.push_back(std::move(json));
  }
  return {{"name", section.name}, {"repeats", repeats}, {"fields", std::move(fields)}};
}

template <typename Owner>
Json describe_list(const Section<Owner>& section) {
  Owner defaults;
  return describe(section, defaults, true);
}

}  // namespace

std::string schema_json() {
  Json sections = Json::array({describe_list(listener_section), describe_list(rule_section)});
  Config defaults;
  for_each_single_section(
      defaults, [&](const auto& section, auto& owner) { sections.push_back(describe(section, owner, false)); });
  sections.push_back(describe_list(bridge_section));
  sections.back()["inner"] = describe_list(bridge_topic_section);
  return to_json_text(Json{{"version", TERNMQ_VERSION}, {"sections", std::move(sections)}});
}

}  // namespace ternmq::web
