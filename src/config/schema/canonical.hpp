// Gives the configurations that mean the same on a unikernel one form.
#pragma once
#include "config/model/config.hpp"

namespace ternmq::config {

// Sorts listeners, bridges, lists and rules, and forgets paths, line numbers, Unix sockets and the settings that need a
// host.
[[nodiscard]] Config canonical(Config config);

// Gives it back what it has forgotten, from a daemon's own configuration. The control socket is left to the daemon.
[[nodiscard]] Config with_host_settings(Config packed, const Config& own);

}  // namespace ternmq::config
