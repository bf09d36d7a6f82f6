// Normalises a configuration, so that two which mean the same on a unikernel are equal.
#pragma once
#include "config/model/config.hpp"

namespace ternmq::config {

// Sorts listeners, bridges, lists and rules, and removes paths, line numbers, Unix sockets and the settings that only
// the daemon uses.
[[nodiscard]] Config canonical(Config config);

// Restores the daemon-only settings and Unix sockets from the daemon's own configuration. The daemon adds the control
// socket itself.
[[nodiscard]] Config with_host_settings(Config packed, const Config& own);

}  // namespace ternmq::config
