// Decides which configuration is in force: the local (base) one, one that management has sent, or one on trial.
#pragma once
#include "base/pinned.hpp"
#include "broker/admin/admin_executor.hpp"

namespace ternmq::broker {

class CommandVerifier;
class JournalWriter;
class StoredRules;
class SysTopics;
struct ShardContext;

// The configuration to start with: the stored one, unless the local one has changed since it was stored.
[[nodiscard]] SharedSetup choose_first_setup(Supervisor& supervisor, const MetadataStore& metadata);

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

  // Call these within a job of the admin executor. A failure changes nothing.
  void reload(OnAnswer done);
  void start_trial(std::string_view packed, std::uint32_t trial_s, const OnAnswer& done);
  [[nodiscard]] Answer confirm();

  [[nodiscard]] LogLevel log_level() const { return log_level_; }
  void set_log_level(LogLevel level);
  void describe(Json& status) const;

 private:
  void take_reloaded(std::expected<config::Config, std::string> reloaded, const OnAnswer& done);
  void switch_to(SharedSetup setup, OnAnswer done);
  void skip_stored_config(std::string_view sealed, const Setup& base);
  void end_trial();
  void roll_back(const OnAnswer& done);
  void warn_of_expiries();

  ShardContext& context_;
  JournalWriter& journal_;
  StoredRules& stored_rules_;
  SysTopics& sys_topics_;
  AdminExecutor& admin_executor_;
  CommandVerifier& command_verifier_;
  SharedSetup base_;
  SharedSetup confirmed_;  // What a trial rolls back to. Null if that needs a restart.
  RunTime trial_ends_at_ = never;
  bool is_on_trial_ = false;
  OnAnswer after_reload_;
  bool has_reload_job_ = false;
  RunTime warn_at_;
  LogLevel log_level_ = LogLevel::info;
};

}  // namespace ternmq::broker
