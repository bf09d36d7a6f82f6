// Gives the configurations that mean the same on a unikernel one form.
#pragma once
#include "config/config.hpp"

namespace ternmq::config {

// Sorts listeners, bridges, lists and rules, and forgets paths, line numbers, Unix sockets and the settings that need a
// host.
[[nodiscard]] Config canonical(Config config);

}  // namespace ternmq::config
