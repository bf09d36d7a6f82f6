// Which changes of configuration a running broker cannot follow.
#pragma once
#include <optional>
#include <string>

#include "config/model/config.hpp"

namespace ternmq::broker {

// Names the first change that needs a restart. If there is none, `wanted` gets its listeners and bridges in the running
// order, since connections know them by their index.
[[nodiscard]] std::optional<std::string> align(config::Config& wanted, const config::Config& running);

}  // namespace ternmq::broker
