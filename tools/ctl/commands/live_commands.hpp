// The subcommands that talk to a running broker. Failures are exceptions, whose text is for the user.
#pragma once
#include <optional>
#include <string>
#include <vector>

#include "ctl/client/live_broker.hpp"
#include "ctl/commands/commands.hpp"

namespace ternmq::ctl {

struct ConsoleCommand {
  LiveBroker broker;
  std::vector<std::string> operands;
  bool is_json = false;
  bool needs_health = false;
};

void show_status(const ConsoleCommand& command);
void show_clients(const ConsoleCommand& command);
void show_client(const ConsoleCommand& command);
void show_log(const ConsoleCommand& command);
void show_log_level(const ConsoleCommand& command);
void show_devices(const ConsoleCommand& command);
void show_revoked(const ConsoleCommand& command);
void show_accounts(const ConsoleCommand& command);
void show_audit(const ConsoleCommand& command);
void delete_session(const ConsoleCommand& command);
void reset_time_floor(const ConsoleCommand& command);
void reload(const ConsoleCommand& command);

struct TopCommand {
  LiveBroker broker;
  double interval_s = 1;
  std::uint32_t count = 0;  // 0 goes on until it is interrupted.
};

struct BackupCommand {
  LiveBroker broker;
  std::string copy;
  std::string disk_key_file;
};

struct ManageCommand {
  LiveBroker broker;
  std::string signing_key_file;
  std::string verb;
  std::vector<std::string> operands;
  std::int64_t valid_for_s = 60;
  std::optional<std::uint64_t> sequence;
  bool only_prints = false;
  bool is_json = false;

  std::uint32_t rounds = PasswdCommand{}.rounds;  // For set-account.

  // For backup.
  std::string copy;
  std::string disk_key_file;

  // For configure.
  PackCommand pack;
  std::uint32_t trial_s = 120;
  bool skips_confirming = false;
};

void run(const BackupCommand& command);
void run(const TopCommand& command);
void run(const ManageCommand& command);

}  // namespace ternmq::ctl
