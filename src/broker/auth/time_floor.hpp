// A lower bound on the current time. Certificates and tokens are never checked against an earlier time, so setting the
// clock back does not make expired ones valid again.
#pragma once
#include "base/pinned.hpp"
#include "broker/state/metadata_store.hpp"
#include "config/model/config.hpp"

namespace ternmq::broker {

class JournalWriter;
struct ShardContext;

[[nodiscard]] WallTime first_time_floor(const config::Timekeeping& settings, const MetadataStore& metadata);

// Any shard may call `certificate_time`. Only the first shard calls the rest.
class TimeFloor : Pinned {
 public:
  TimeFloor(ShardContext& context, JournalWriter& journal) : context_(context), journal_(journal) {}

  [[nodiscard]] WallTime certificate_time() const;
  // Call this in each turn.
  void advance();
  // Resets the floor to the system clock, but not below the build date. Returns the new floor.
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
