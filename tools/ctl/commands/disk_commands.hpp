// ternmq-ctl disk and ternmq-ctl telemetry. Failures are exceptions, whose text is for the user.
#pragma once
#include <cstdint>
#include <string>

#include "ctl/client/live_broker.hpp"

namespace ternmq::ctl {

// Each subcommand uses some of these.
struct DiskCommand {
  std::string place;
  std::string other;  // The destination of a copy, or the source of a restore.
  std::string key_file;
  std::string new_key_file;
  std::string iso;
  std::uint64_t size = 0;
  std::uint32_t sector_bytes = 512;
  bool is_diagnostic = false;
  bool starts_afresh = false;
  bool applies = false;
  bool replaces = false;
};

void make_disk_key(const DiskCommand& command);
void create_disk(const DiskCommand& command);
void inspect_disk(const DiskCommand& command);
void check_disk(const DiskCommand& command);
void back_up_disk(const DiskCommand& command);
void restore_disk(const DiskCommand& command);
void migrate_disk(const DiskCommand& command);

struct TelemetryCommand {
  std::string filter;
  std::string from;
  std::string to;
  std::string format = "json";
  std::string place;
  std::string disk_key_file;
  LiveBroker broker;
};

void run(const TelemetryCommand& command);

}  // namespace ternmq::ctl
