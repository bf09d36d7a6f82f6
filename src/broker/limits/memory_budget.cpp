#include "broker/limits/memory_budget.hpp"

#include <algorithm>

#include "broker/state/shard_context.hpp"

namespace ternmq::broker {
namespace {

constexpr std::size_t usual_filter_bytes = 512;
constexpr std::size_t filter_level_bytes = sizeof(FilterNode) + 48;  // With the heap's overhead and its table entry.

}  // namespace

std::size_t MemoryBudget::total_bytes() const {
  return context_.limits.memory_within(context_.machine.memory().total_bytes);
}

std::size_t MemoryBudget::share_bytes() const { return total_bytes() / context_.shared.shard_count; }

std::size_t MemoryBudget::room_below(Watermark watermark) const {
  const Machine::Memory memory = context_.machine.memory();
  const std::size_t limit = context_.limits.memory_within(memory.total_bytes) / 16 * std::to_underlying(watermark);
  return limit - std::min(limit, memory.used_bytes);
}

bool MemoryBudget::allows(std::size_t bytes) const {
  return bytes < room_below(Watermark::large) || bytes < room_below(Watermark::small) / 16;
}

bool MemoryBudget::allows_input(const Connection& connection, std::size_t fresh_bytes) const {
  const std::size_t held = connection.io_buffers != nullptr ? connection.io_buffers->received_bytes() : 0;
  if (is_past(Watermark::starved)) [[unlikely]] {
    return is_past(Watermark::critical) ? held + fresh_bytes <= 256 : held <= 2 * kib;
  }
  // The buffer may double in size. A blocked connection is exempt, since reading from it is soon paused.
  return held <= 64 * kib || is_blocked(connection) || allows(2 * (held + fresh_bytes));
}

// Output takes up to four times its size: twice in a buffer that has doubled, once encrypted, and once being sent.
std::size_t MemoryBudget::output_bytes_for(std::size_t connections) const {
  if (is_past(Watermark::starved)) {
    return 0;
  }
  return std::max(room_below(Watermark::large) / context_.shared.shard_count / 8 / connections, 4 * kib);
}

// The memory of an unusually large filter, or 0. Every shard has a copy of its tree nodes.
std::size_t MemoryBudget::excess_of(std::string_view filter) const {
  const std::size_t bytes = mqtt::count_levels(filter) * filter_level_bytes + filter.size();
  return bytes > 4 * usual_filter_bytes ? bytes * context_.shared.shard_count : 0;
}

std::size_t MemoryBudget::filter_bytes(const Session& session) const {
  const auto excess = filter_excess_.find(session.id.slot);
  return session.subscription_count() * usual_filter_bytes * context_.shared.shard_count +
         (excess != filter_excess_.end() ? excess->second : 0);
}

bool MemoryBudget::allows_filter(const Session& session, std::string_view filter) const {
  return allows(filter_bytes(session) + excess_of(filter));
}

void MemoryBudget::note_filter(const Session& session, std::string_view filter, bool is_added) {
  if (const std::size_t bytes = excess_of(filter); bytes != 0) {
    std::size_t& excess = filter_excess_[session.id.slot];
    excess = is_added ? excess + bytes : excess - std::min(excess, bytes);  // Restored filters were not counted.
  }
}

}  // namespace ternmq::broker
