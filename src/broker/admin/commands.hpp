// The management commands. Each is safe to run twice.
#pragma once
#include "broker/admin/admin_executor.hpp"

namespace ternmq::broker {

class CommandVerifier;
class ConfigManager;
class JournalWriter;
class TimeFloor;

// The parts that commands use.
struct CommandDeps {
  ShardContext& context;
  JournalWriter& journal;
  TimeFloor& time_floor;
  AdminExecutor& admin_executor;
  CommandVerifier& command_verifier;
  ConfigManager& config_manager;
};

// The strings are borrowed.
struct Command {
  std::string_view line;
  std::string_view attachment;
  std::string_view sender;
  bool is_repeated = false;  // Run again after a restart, so its work may be done already.
};

// Call within a job of the admin executor. `done` is called once, perhaps later. A name that matches nothing is an
// error, but the other names still take effect.
void run_command(const CommandDeps& deps, const Command& command, const OnAnswer& done);

// Whether the command's effect is stored, so that the broker must finish it after a restart.
[[nodiscard]] bool resumes_after_restart(std::string_view line);

[[nodiscard]] Json describe_commands();

}  // namespace ternmq::broker
