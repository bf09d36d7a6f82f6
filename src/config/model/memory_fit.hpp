// Lowers the limits that are too high for the available memory.
#pragma once
#include "config/model/config.hpp"

namespace ternmq::config {

// Says in the log what it has lowered.
void fit_to_memory(Limits& limits, std::size_t machine_bytes, bool has_disk, LogSink& log);

}  // namespace ternmq::config
