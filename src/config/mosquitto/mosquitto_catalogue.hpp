// Every option of Mosquitto 2.0 and 2.1, and whether we honour, ignore or refuse it. The diagnostics and the table in
// the docs come from this.
#pragma once
#include <string>
#include <string_view>
#include <vector>

#include "config/mosquitto/mosquitto_option.hpp"

namespace ternmq::config {

// Refuses or warns of an option that Mosquitto has and we lack. False if the option is not one of those.
bool report_if_unsupported(const MosquittoOption& option);

// A name that ends in '_' is a prefix.
std::vector<std::string_view> mosquitto_option_names();

// The table of docs/mosquitto.md.
std::string mosquitto_reference();

}  // namespace ternmq::config
