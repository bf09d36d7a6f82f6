// The earliest that the time can be. Certificates and tokens are never checked against less, so a clock that is set
// back revives none.
#pragma once
#include "base/pinned.hpp"
#include "broker/state/ledger.hpp"
#include "config/model/config.hpp"

namespace ternmq::broker {

class JournalWriter;
struct ShardContext;

[[nodiscard]] WallTime first_time_floor(const config::Timekeeping& settings, const Ledger& ledger);

// All but `certificate_time` is for the first shard alone.
class TimeFloor : Pinned {
 public:
  TimeFloor(ShardContext& context, JournalWriter& journal) : context_(context), journal_(journal) {}

  [[nodiscard]] WallTime certificate_time() const;
  // In each turn.
  void advance();
  // Takes the clock's word for it. Returns the new floor.
  WallTime reset();

 private:
  void store(WallTime floor);

  ShardContext& context_;
  JournalWriter& journal_;
  RunTime advanced_at_ = never;
  WallTime stored_;
  bool has_warned_ = false;
};

}  // namespace ternmq::broker
