// Finds configuration changes that need a restart.
#pragma once
#include <optional>
#include <string>

#include "config/model/config.hpp"

namespace ternmq::broker {

// Names the first change that needs a restart. If there is none, the listeners and bridges of `wanted` are put in the
// running order, since connections refer to them by index.
[[nodiscard]] std::optional<std::string> check_reloadable(config::Config& wanted, const config::Config& running);

}  // namespace ternmq::broker
