// ternmq-ctl config import and config reference: from Mosquitto's options to TOML's keys.
#pragma once

namespace CLI {  // NOLINT(readability-identifier-naming)
class App;
}

namespace ternmq::ctl {

void add_import_and_reference(CLI::App& parent);

}  // namespace ternmq::ctl
