// Fills a configuration from a mosquitto.conf, with Mosquitto 2's meaning and defaults, but for its quota of
// 1,000 queued messages, which loses what was acknowledged.
#pragma once
#include <cstdint>
#include <span>

#include "config/model/files.hpp"
#include "config/validate/networking.hpp"

namespace ternmq::config {

Config read_mosquitto_conf(FileSystem& files, const File& file, std::span<const std::uint16_t> ports, Report& report);

}  // namespace ternmq::config
