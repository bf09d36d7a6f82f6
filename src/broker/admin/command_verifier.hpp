// Verifies management commands, stores them, runs them and audits them.
#pragma once
#include "base/pinned.hpp"
#include "broker/admin/audit.hpp"
#include "broker/admin/commands.hpp"
#include "broker/admin/signed_command.hpp"

namespace ternmq::broker {

class AdminExecutor;
class JournalWriter;
class ShardChannel;
struct ShardContext;

// A command is stored with its sequence number in one record, then run, then marked as done. After a crash in between,
// the broker runs it again before any client logs in, so a sequence number is never used up without its effect.
class CommandVerifier : Pinned {
 public:
  CommandVerifier(ShardContext& context, JournalWriter& journal, ShardChannel& channel, AdminExecutor& admin_executor,
                  const CommandDeps& command_deps)
      : context_(context),
        journal_(journal),
        channel_(channel),
        admin_executor_(admin_executor),
        command_deps_(command_deps),
        audit_(context, journal) {}

  // The line of a command that the last run did not finish. Empty if there is none.
  [[nodiscard]] static std::string_view unfinished_command(const MetadataStore& metadata);

  void start();
  [[nodiscard]] RunTime advance();

  // Call these within a job of the admin executor. The second is for what the control socket may do without a
  // signature.
  void on_command(const Request& request, OnAnswer done);
  void on_unsigned_command(const Request& request, std::string line, OnAnswer done);
  // Restarts after a second, so that the reply is sent first.
  void restart_soon();

  // Adds something that the broker did by itself to the audit log.
  void note(std::string_view what) { audit_.note({.identity = "the broker", .address = "local"}, what); }
  void describe(Json& status);
  [[nodiscard]] Audit& audit() { return audit_; }

 private:
  using Entry = Audit::Entry;

  [[nodiscard]] std::uint64_t last_sequence() const;
  [[nodiscard]] std::expected<SignedCommand, std::string> authenticate(const Request& request) const;
  [[nodiscard]] std::optional<std::string> refusal_reason(const SignedCommand& command) const;
  void commit(const Entry& entry, std::string_view attachment, std::optional<std::string> refusal, OnAnswer done);
  void execute(const Entry& entry, const Command& command, OnAnswer done);

  ShardContext& context_;
  JournalWriter& journal_;
  ShardChannel& channel_;
  AdminExecutor& admin_executor_;
  const CommandDeps& command_deps_;
  Audit audit_;
  std::string broker_id_;
  RunTime restart_at_ = never;
};

}  // namespace ternmq::broker
