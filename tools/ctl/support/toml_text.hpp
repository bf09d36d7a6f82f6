// Writes settings as TOML that can be loaded again, driven by the schema.
#pragma once
#include <string>
#include <string_view>

#include "config/schema/schema.hpp"

namespace ternmq::ctl {

// A file is written as its path.
std::string toml_value(const config::FieldSpec& spec, const config::Slot& slot);

// A line for each key that differs from `defaults`. Those among `always` get one in any case.
template <typename Owner>
// NOLINTNEXTLINE(performance-unnecessary-value-param): `slot` needs a non-const owner.
std::string toml_lines(const config::Section<Owner>& section, Owner owner, Owner defaults = {},
                       std::initializer_list<std::string_view> always = {}) {
  std::string text;
  for (const auto& [slot, spec] : section.fields) {
    const std::string value = toml_value(spec, slot(owner));
    if (value != toml_value(spec, slot(defaults)) || std::ranges::count(always, spec.name) != 0) {
      text.append(spec.name).append(" = ").append(value).append("\n");
    }
  }
  return text;
}

}  // namespace ternmq::ctl
