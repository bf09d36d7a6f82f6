// Fills a new data directory from Mosquitto's persistence file, before the engine opens it.
#pragma once
#include "storage/engine.hpp"

namespace ternmq::host {

// Does nothing without an import_file, or on a volume that a broker has started on. The file is only read.
[[nodiscard]] storage::Outcome<> import_if_new(storage::Volume& volume, const config::Config& config,
                                               storage::Host& host, LogSink& log);

}  // namespace ternmq::host
