// Turns the ACLs of a mosquitto.conf's listeners into the one list of rules that TOML has.
#pragma once
#include <vector>

#include "config/model/config.hpp"

namespace ternmq::ctl {

// The listeners have TOML's logins and Mosquitto's policies. Nobody gets a right that their ACL did not give.
std::vector<config::RuleEntry> import_rules(const std::vector<config::Listener>& listeners, const config::Source& whole,
                                            std::vector<config::Diagnostic>& warnings);

}  // namespace ternmq::ctl
