// Writes a configuration for people to read, without its secrets.
#pragma once
#include <string>

#include "config/model/config.hpp"

namespace ternmq::ctl {

// It looks like TOML, and leaves out settings at their default. The configuration must be canonical.
std::string describe(config::Config config);

}  // namespace ternmq::ctl
