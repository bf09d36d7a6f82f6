// ternmq-ctl config import and config reference: from Mosquitto's options to TOML's keys.
#pragma once
#include <string>

namespace ternmq::ctl {

struct ImportCommand {
  std::string file;
  std::string output;
  bool replaces = false;
};

struct ReferenceCommand {
  bool is_for_mosquitto = false;
};

void run(const ImportCommand& command);
void run(const ReferenceCommand& command);

}  // namespace ternmq::ctl
