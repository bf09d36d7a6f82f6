// Keeps the broker within its memory: says what may still grow.
#pragma once
#include <map>

#include "base/pinned.hpp"
#include "broker/model/session.hpp"

namespace ternmq::broker {

struct ShardContext;

class MemoryBudget : Pinned {
 public:
  explicit MemoryBudget(ShardContext& context) : context_(context) {}

  // Levels of memory use, in sixteenths of the budget. Each comment says what happens above that level.
  enum class Watermark : std::uint8_t {
    tight = 8,      // Connections that hold memory and make no progress are closed.
    large = 10,     // Large allocations are refused, and the largest connections are closed.
    small = 12,     // Small long-lived allocations are refused too.
    starved = 13,   // Output is paused, and little input is buffered.
    closed = 14,    // New connections are refused.
    critical = 15,  // Only tiny packets are taken.
  };

  [[nodiscard]] bool is_past(Watermark watermark) const { return room_below(watermark) == 0; }
  [[nodiscard]] std::size_t room_below(Watermark watermark) const;
  [[nodiscard]] std::size_t total_bytes() const;
  // One shard's share of the budget.
  [[nodiscard]] std::size_t share_bytes() const;

  // Whether one client's memory use may grow to this size. It must be less than what is still free, so heavy users stop
  // at equal shares and leave room for light ones.
  [[nodiscard]] bool allows(std::size_t bytes) const;
  [[nodiscard]] bool allows_input(const Connection& connection, std::size_t fresh_bytes) const;
  // The output that each of this many connections may buffer in one turn.
  [[nodiscard]] std::size_t output_bytes_for(std::size_t connections) const;

  [[nodiscard]] std::size_t filter_bytes(const Session& session) const;
  [[nodiscard]] bool allows_filter(const Session& session, std::string_view filter) const;
  void note_filter(const Session& session, std::string_view filter, bool is_added);
  void forget_filters(const Session& session) { filter_excess_.erase(session.id.slot); }

 private:
  [[nodiscard]] std::size_t excess_of(std::string_view filter) const;

  ShardContext& context_;
  // By session slot: the memory of its unusually large filters.
  std::map<std::uint32_t, std::size_t> filter_excess_;
};

}  // namespace ternmq::broker
