// Fills a configuration from TOML, key by key, as the schema says.
#pragma once
#include "config/model/files.hpp"
#include "config/validate/networking.hpp"

namespace ternmq::config {

Config read_toml(FileSystem& files, const File& file, Report& report, const NetworkFlags& network_flags);

}  // namespace ternmq::config
