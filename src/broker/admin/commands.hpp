// What management's commands do. Each can be done twice with no harm.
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

// It borrows its texts.
struct Command {
  std::string_view line;
  std::string_view attachment;
  std::string_view sender;
  bool is_repeated = false;  // By a start, so it may find its work done.
};

// Within a job of the admin executor. `done` is called once, at once or later. A name that matches nothing is an error,
// though the other names have their effect.
void run_command(const CommandDeps& deps, const Command& command, const OnAnswer& done);

// Whether the command's effect is stored, so that a start must finish it.
[[nodiscard]] bool outlasts_restart(std::string_view line);

[[nodiscard]] Json describe_commands();

}  // namespace ternmq::broker
