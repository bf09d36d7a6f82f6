// Runs the shards, each on a thread with its own loop, until a signal stops them.
#pragma once
#include "config/config.hpp"
#include "storage/encryption.hpp"

namespace ternmq::tls {
class Contexts;
}

namespace ternmq::host {

// Returns at once if it adds an error to the report. It logs the report's warnings. `where` names the configuration.
void serve(config::Config& config, const tls::Contexts& contexts, const std::optional<storage::DiskKey>& key,
           const config::Source& where, config::Report& report);

}  // namespace ternmq::host
