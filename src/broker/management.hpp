// Checks signed commands, commits them and keeps the audit log.
#pragma once
#include "broker/office.hpp"
#include "broker/signed_command.hpp"

namespace ternmq::broker {

// One record commits a command's sequence number and the command itself. Its effects follow, and then a record that it
// is done. A start that finds it undone does it again before any client logs in, so a number is never used up in vain.
class Management : public Part {
 public:
  using Part::Part;

  // The line of a command that the last run did not finish. Empty if there is none.
  [[nodiscard]] static std::string_view unfinished_command(const Ledger& ledger);

  void start();
  [[nodiscard]] RunTime advance();

  // As a job of the office.
  void on_command(const Request& request, OnAnswer done);
  // A moment from now, so that the reply gets out.
  void restart_soon();

  // Adds something that the broker did by itself to the audit log.
  void note(std::string_view what) { audit({.identity = "the broker", .address = "local"}, what); }
  void describe(JsonObject& status);
  [[nodiscard]] std::vector<std::string> latest_audit(std::size_t count) const;

 private:
  struct Entry {
    std::uint64_t sequence = 0;
    std::string identity;
    std::string address;
    std::string line;
  };

  [[nodiscard]] std::uint64_t last_sequence() const;
  [[nodiscard]] std::expected<SignedCommand, std::string> authenticate(const Request& request) const;
  [[nodiscard]] std::optional<std::string> objection_to(const SignedCommand& command) const;
  void carry_out(const Entry& entry, std::string_view attachment, OnAnswer done);
  void audit(const Entry& entry, std::string_view outcome);

  std::string broker_id_;
  RunTime restart_at_ = never;
};

}  // namespace ternmq::broker
