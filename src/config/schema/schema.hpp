// Every setting's name, help and bounds. The readers, the blob and the reference in the docs are driven by it.
#pragma once
#include <algorithm>
#include <cstdint>
#include <span>
#include <string_view>
#include <type_traits>
#include <variant>

#include "config/model/config.hpp"

namespace ternmq::config {

// An enumeration, as an index into its field's `choices`.
struct Choice {
  std::uint8_t* index;
};

// A list is a set, which packing sorts, unless its field `is_ordered`.
using Slot = std::variant<bool*, std::uint8_t*, std::uint32_t*, std::uint64_t*, std::string*, std::vector<std::string>*,
                          std::vector<Network>*, std::map<std::string, std::string>*, File*, Choice>;

struct FieldSpec {
  std::string_view name;
  std::string_view help;
  std::uint64_t min = 0;
  std::uint64_t max = 0;
  std::string_view choices;         // Separated by '|', in the enumeration's order.
  std::string_view mosquitto;       // The mosquitto.conf option that sets this field directly, if any.
  std::string_view derived_choice;  // One more, after `choices`, that TOML cannot name.
  std::string_view false_and_true;  // The choices that false and true mean, for a key that also accepts a boolean.
  bool needs_host = false;          // It means nothing on a unikernel, so packing leaves it out.
  bool is_ordered = false;
  bool may_be_binary = false;  // A file that may be DER or PKCS #12.
  bool is_hidden = false;      // It changes nothing that a user sees.
  bool max_is_none = false;    // The highest value lifts the limit.

  [[nodiscard]] std::vector<std::string_view> all_choices() const;
  // Empty if the key accepts no boolean.
  [[nodiscard]] std::string_view choice_for(bool value) const;
};

template <typename Owner>
struct Field {
  Slot (*slot)(Owner&);
  FieldSpec spec;
};

template <typename Owner>
struct Section {
  std::string_view name;
  std::span<const Field<Owner>> fields;
  std::span<const Field<Owner>> derived;  // No TOML key sets these, but a packed configuration carries them.

  template <typename Visit>
  void for_each_field(Visit visit) const {
    std::ranges::for_each(fields, visit);
    std::ranges::for_each(derived, visit);
  }

  [[nodiscard]] const Field<Owner>* find(std::string_view FieldSpec::* column, std::string_view value) const {
    const auto found = std::ranges::find(fields, value, [&](const auto& field) { return field.spec.*column; });
    return found == fields.end() ? nullptr : &*found;
  }

  [[nodiscard]] std::vector<std::string_view> names(std::string_view FieldSpec::* column) const {
    std::vector<std::string_view> all;
    for (const Field<Owner>& field : fields) {
      all.push_back(field.spec.*column);
    }
    return all;
  }
};

extern const Section<Config> root_section;
extern const Section<Server> server_section;
extern const Section<Logging> log_section;
extern const Section<Limits> limits_section;
extern const Section<Access> access_section;
extern const Section<Networking> network_section;
extern const Section<Timekeeping> time_section;
extern const Section<Storage> storage_section;
extern const Section<Telemetry> telemetry_section;
extern const Section<Listener> listener_section;
extern const Section<RuleEntry> rule_section;
extern const Section<Bridge> bridge_section;
extern const Section<BridgeTopic> bridge_topic_section;

// Calls `visit(section, owner)` for each section that a configuration has once.
template <typename Visit>
void for_each_single_section(Config& config, Visit visit) {
  visit(server_section, config.server);
  visit(log_section, config.log);
  visit(limits_section, config.limits);
  visit(access_section, config.access);
  visit(network_section, config.network);
  visit(time_section, config.time);
  visit(storage_section, config.storage);
  visit(telemetry_section, config.telemetry);
}

// The tables of docs/settings.md.
std::string markdown_reference();

}  // namespace ternmq::config
