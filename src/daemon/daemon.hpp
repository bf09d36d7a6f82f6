// Runs the shards, each on a thread with its own loop, until a signal or management stops them.
#pragma once
#include "daemon/options.hpp"
#include "daemon/os/launcher.hpp"
#include "storage/encryption.hpp"

namespace ternmq::host {

enum class ExitAction : std::uint8_t { stop, restart };

// Returns at once if it adds an error to the report. It logs the report's warnings.
ExitAction serve(const Options& options, config::Config& config, const std::optional<storage::DiskKey>& key,
                 Launcher& launcher, config::Report& report);

}  // namespace ternmq::host
