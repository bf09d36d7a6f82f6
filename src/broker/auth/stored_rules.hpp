// Keeps the access rules in the ledger, so that a start knows under which ones its unrouted messages were published.
#pragma once
#include <functional>

#include "base/pinned.hpp"
#include "broker/model/connection.hpp"

namespace ternmq::broker {

class Barriers;
class JournalWriter;
struct ShardContext;

// A rule that withholds a message leaves no record. Were the message routed again by wider rules alone, a session could
// get it behind later ones.
class StoredRules : Pinned {
 public:
  StoredRules(ShardContext& context, JournalWriter& journal, Barriers& barriers)
      : context_(context), journal_(journal), barriers_(barriers) {}

  // Today's listeners, each with the rules that the last run had for it, if any. For any shard, while it restores.
  [[nodiscard]] config::Config of_last_run() const;

  // The rest is for the first shard. No message from under other rules may be unrouted.
  void write();
  // Once every shard has adopted new rules.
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
