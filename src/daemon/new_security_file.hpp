// Creates dynamic security's file at the first start, as Mosquitto 2.1 does.
#pragma once
#include "config/model/config.hpp"

namespace ternmq::host {

// Does nothing if the file exists, or none is named. Otherwise `access` gets the new content too.
void create_security_file(config::Access& access, LogSink& log, config::Report& report);

}  // namespace ternmq::host
