// Decides which configuration is in force: the machine's own, one that management has sent, or one on trial.
#pragma once
#include "base/pinned.hpp"
#include "broker/admin/admin_executor.hpp"

namespace ternmq::broker {

class CommandVerifier;
class JournalWriter;
class StoredRules;
class SysTopics;
struct ShardContext;

// The one to start with: what the ledger has, as long as the machine's own is the one that it replaced.
[[nodiscard]] SharedSetup choose_first_setup(Supervisor& supervisor, const Ledger& ledger);

class ConfigManager : Pinned {
 public:
  ConfigManager(ShardContext& context, JournalWriter& journal, StoredRules& stored_rules, SysTopics& sys_topics,
                AdminExecutor& admin_executor, CommandVerifier& command_verifier)
      : context_(context),
        journal_(journal),
        stored_rules_(stored_rules),
        sys_topics_(sys_topics),
        admin_executor_(admin_executor),
        command_verifier_(command_verifier) {}

  void start();
  [[nodiscard]] RunTime advance();

  // Within a job of the admin executor. A failure changes nothing.
  void reload(OnAnswer done);
  void try_out(std::string_view packed, std::uint32_t trial_s, const OnAnswer& done);
  [[nodiscard]] Answer confirm();

  [[nodiscard]] LogLevel log_level() const { return log_level_; }
  void set_log_level(LogLevel level);
  void describe(Json& status) const;

 private:
  void take_reloaded(std::expected<config::Config, std::string> reloaded, const OnAnswer& done);
  void switch_to(SharedSetup setup, OnAnswer done);
  void set_stored_aside(std::string_view sealed, const Setup& own);
  void end_trial();
  void roll_back(const OnAnswer& done);
  void warn_of_expiries();

  ShardContext& context_;
  JournalWriter& journal_;
  StoredRules& stored_rules_;
  SysTopics& sys_topics_;
  AdminExecutor& admin_executor_;
  CommandVerifier& command_verifier_;
  SharedSetup own_;
  SharedSetup settled_;  // What a trial falls back on. Null if that takes a restart.
  RunTime trial_ends_at_ = never;
  bool is_on_trial_ = false;
  OnAnswer after_reload_;
  bool has_reload_job_ = false;
  RunTime warn_at_;
  LogLevel log_level_ = LogLevel::info;
};

}  // namespace ternmq::broker
