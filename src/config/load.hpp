// Reads a configuration, in either format.
#pragma once
#include <cstdint>
#include <span>
#include <string>

#include "config/model/files.hpp"
#include "config/validate/networking.hpp"

namespace ternmq::config {

// The result is usable only if the report has no errors. A name that ends in ".toml" is TOML; any other is a
// mosquitto.conf, which serves `ports` on loopback if it has no listener. An empty name is no file at all.
Config load(FileSystem& files, const std::string& path, std::span<const std::uint16_t> ports, Report& report,
            const NetworkFlags& network_flags = {});

}  // namespace ternmq::config
