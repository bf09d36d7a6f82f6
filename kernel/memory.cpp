#include "memory.hpp"

#include <algorithm>
#include <span>

#include "fatal.hpp"
#include "unikernel/sys/processor.hpp"

namespace ternmq::kernel::memory {
namespace {

// Sorted by address. A range is dropped if the array is full.
class Ranges {
 public:
  [[nodiscard]] std::span<Range> all() { return {ranges_.data(), count_}; }

  void insert(Range range) {
    if (range.begin >= range.end) {
      return;
    }
    for (const Range neighbour : all()) {
      range.begin = neighbour.end == range.begin ? neighbour.begin : range.begin;
      range.end = neighbour.begin == range.end ? neighbour.end : range.end;
    }
    remove(range);
    if (count_ == ranges_.size()) {
      return;
    }
    std::size_t at = count_++;
    for (; at > 0 && ranges_[at - 1].begin > range.begin; --at) {
      ranges_[at] = ranges_[at - 1];
    }
    ranges_[at] = range;
  }

  void remove(Range gone) {
    Range above;
    for (Range& range : all()) {
      if (range.begin < gone.end && gone.begin < range.end) {
        above = gone.end < range.end ? Range{gone.end, range.end} : above;
        range.end = std::max(range.begin, gone.begin);
      }
    }
    count_ = static_cast<std::size_t>(std::ranges::remove(all(), 0U, &Range::bytes).begin() - all().begin());
    insert(above);
  }

 private:
  std::array<Range, 256> ranges_{};
  std::size_t count_ = 0;
};

Ranges installed;
Ranges unused;

Range whole_pages(Range ram) { return {round_up(ram.begin), round_down(std::min(ram.end, address_limit))}; }

[[noreturn]] void run_out() { refuse("this machine has too little memory; give it at least 64 MiB"); }

}  // namespace

void add(Range ram, bool is_free) {
  installed.insert(whole_pages(ram));
  if (is_free) {
    release(ram);
  }
}

void release(Range ram) { unused.insert(whole_pages(ram)); }

std::span<const Range> all_ram() { return installed.all(); }

void reserve(Range used) { unused.remove({round_down(used.begin), round_up(used.end)}); }

bool overlaps_ram(Range range) {
  return std::ranges::any_of(installed.all(), [&](Range it) { return it.begin < range.end && range.begin < it.end; });
}

std::uint64_t top() { return installed.all().empty() ? 0 : installed.all().back().end; }

std::uint64_t free_bytes() {
  std::uint64_t total = 0;
  for (const Range range : unused.all()) {
    total += range.bytes();
  }
  return total;
}

std::uint64_t take(std::uint64_t bytes) {
  bytes = round_up(bytes);
  for (Range& range : unused.all()) {
    if (range.bytes() >= bytes) {
      range.begin += bytes;
      return range.begin - bytes;
    }
  }
  run_out();
}

std::uint64_t take_cleared(std::uint64_t bytes) {
  const std::uint64_t address = take(bytes);
  __builtin_memset(processor::at_address<void>(address), 0, round_up(bytes));
  return address;
}

std::uint64_t take_aligned(std::uint64_t bytes, std::uint64_t alignment) {
  const Range taken = take_longest(alignment, round_up(bytes, alignment));
  if (taken.bytes() < bytes) {
    run_out();
  }
  __builtin_memset(processor::at_address<void>(taken.begin), 0, taken.bytes());
  return taken.begin;
}

Range take_some(std::uint64_t bytes_max) {
  const Range longest = take_longest(abi::page_bytes, bytes_max);
  if (longest.bytes() == 0) {
    run_out();
  }
  return longest;
}

Range take_longest(std::uint64_t unit, std::uint64_t bytes_max) {
  Range longest;
  for (const Range range : unused.all()) {
    const Range whole{round_up(range.begin, unit), round_down(range.end, unit)};
    if (whole.begin < whole.end && whole.bytes() > longest.bytes()) {
      longest = whole;
    }
  }
  longest.end = longest.begin + std::min(longest.bytes(), round_down(bytes_max, unit));
  if (longest.bytes() != 0) {
    unused.remove(longest);
  }
  return longest;
}

}  // namespace ternmq::kernel::memory
