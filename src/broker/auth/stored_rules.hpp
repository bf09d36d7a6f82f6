// Stores the access rules, so that recovery knows which rules were in force when the unrouted messages were published.
#pragma once
#include <functional>

#include "base/pinned.hpp"
#include "broker/model/connection.hpp"

namespace ternmq::broker {

class Barriers;
class JournalWriter;
struct ShardContext;

// A denied delivery leaves no record. If recovery routed the message again under new, wider rules alone, a session
// could receive it after later messages.
class StoredRules : Pinned {
 public:
  StoredRules(ShardContext& context, JournalWriter& journal, Barriers& barriers)
      : context_(context), journal_(journal), barriers_(barriers) {}

  // The current listeners, each with the rules that it had in the last run, if any. Any shard may call this during
  // recovery.
  [[nodiscard]] config::Config of_last_run() const;

  // Only the first shard calls the functions below. `write` requires that every message published under other rules has
  // been routed.
  void write();
  // Call this once every shard has adopted new rules. Writes them after a `synced` barrier, then calls `then`.
  void write_when_routed(std::function<void()> then);
  void on_synced();

 private:
  [[nodiscard]] std::string name_of(const config::Listener& listener) const;

  ShardContext& context_;
  JournalWriter& journal_;
  Barriers& barriers_;
  BarrierId awaited_ = 0;
  std::function<void()> then_;
};

}  // namespace ternmq::broker
