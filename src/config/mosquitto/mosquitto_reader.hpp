// Reads a mosquitto.conf, with Mosquitto 2's meanings and defaults. The exception is its default quota of 1,000 queued
// messages, which would drop acknowledged messages.
#pragma once
#include <cstdint>
#include <span>

#include "config/model/files.hpp"
#include "config/validate/networking.hpp"

namespace ternmq::config {

Config read_mosquitto_conf(FileSystem& files, const File& file, std::span<const std::uint16_t> ports, Report& report);

}  // namespace ternmq::config
