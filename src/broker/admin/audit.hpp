// The audit trail, both stored and logged. Refusals have their own limit, so they cannot evict accepted commands.
#pragma once
#include <optional>

#include "base/json.hpp"
#include "base/log.hpp"
#include "base/pinned.hpp"
#include "broker/state/metadata_store.hpp"

namespace ternmq::broker {

class JournalWriter;
struct ShardContext;

// Ignores the log level, since an operator can change that without a signature.
class AuditLog final : public LogSink {
 public:
  explicit AuditLog(LogSink& log) : log_(log) {}

  [[nodiscard]] bool wants(LogLevel /*level*/) const override { return true; }
  void write(LogLevel level, std::string_view line) override { log_.write(level, line); }

 private:
  LogSink& log_;
};

class Audit : Pinned {
 public:
  struct Entry {
    std::uint64_t sequence = 0;  // 0 for an unsigned command.
    std::string identity;
    std::string address;
    std::string line;
  };

  Audit(ShardContext& context, JournalWriter& journal);

  void note(const Entry& entry, std::string_view outcome) { write(MetadataStore::Section::audit, entry, outcome); }
  // Rate limited: after a burst, one refusal a minute is written, with a count of those skipped.
  void note_refusal(const Entry& entry, std::string_view why);
  void note_log_level(std::string_view identity, std::string_view address, std::string_view level);
  // Returns the time at which it must run again.
  RunTime advance();

  // The last `count` accepted commands and the last `count` refusals, as a JSON array, oldest first.
  [[nodiscard]] Json latest(std::size_t count) const;

 private:
  struct Refusal {
    Entry entry;
    std::string why;
    std::uint64_t left_out_before = 0;
  };

  void write(MetadataStore::Section section, const Entry& entry, std::string_view outcome);

  ShardContext& context_;
  JournalWriter& journal_;
  AuditLog log_;
  ThrottledLog level_changes_{log_};
  std::optional<Refusal> unwritten_;
  RunTime refusals_paid_until_;
};

}  // namespace ternmq::broker
