// What the broker, ternmq-ctl and the builder all say of roles and rules.
#pragma once
#include <optional>

#include "config/config.hpp"

namespace ternmq::config {

// The role that [access] gives an identity, if it lists it.
[[nodiscard]] std::optional<Role> listed_role(const Access& access, std::string_view identity);
// As the user's own file would have it.
[[nodiscard]] std::string as_written(const Rule& rule, Dialect dialect, bool is_publish);

}  // namespace ternmq::config
