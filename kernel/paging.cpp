// Four-level page tables. The root's first two entries are the kernel's, and programs have the rest of the lower half.
#include <algorithm>

#include "arch.hpp"
#include "memory.hpp"
#include "page_entry.hpp"  // The architecture's.
#include "unikernel/sys/processor.hpp"

namespace ternmq::kernel::arch {
namespace {

using namespace page_entry;

constexpr std::size_t table_entries = 512;
constexpr std::size_t kernel_slots = 2;

constinit AddressSpace kernel_space;

std::uint64_t* table_at(std::uint64_t entry) { return processor::at_address<std::uint64_t>(entry & frame_mask); }

// Level 0 is the lowest: its entries map small pages.
std::uint64_t& entry_in(std::uint64_t table, std::uintptr_t address, int level) {
  return table_at(table)[(address >> (12 + 9 * level)) % table_entries];
}

void fill(std::uint64_t* entries, std::uint64_t count, std::uint64_t first, std::uint64_t step) {
  for (std::uint64_t i = 0; i < count; ++i) {
    entries[i] = first + i * step;
  }
}

// Makes the entry point to a table: a new one if it was empty, or the equivalent small pages if it was a large page.
std::uint64_t descend(std::uint64_t& entry, bool is_user) {
  if (!is_present(entry)) {
    const std::uint64_t table = memory::take_cleared(abi::page_bytes);
    publish();
    entry = for_table(table, is_user);
  } else if (is_large(entry)) {
    const std::uint64_t table = memory::take(abi::page_bytes);
    fill(table_at(table), table_entries, as_small(entry), abi::page_bytes);
    entry = for_table(table, is_user);
  }
  return entry;
}

}  // namespace

AddressSpace& AddressSpace::of_kernel() {
  if (kernel_space.root_ == 0) {
    kernel_space.root_ = memory::take_cleared(abi::page_bytes);
    for (std::size_t slot = 0; slot < kernel_slots; ++slot) {
      descend(table_at(kernel_space.root_)[slot], false);
    }
  }
  return kernel_space;
}

AddressSpace AddressSpace::for_program() {
  AddressSpace space;
  space.root_ = memory::take_cleared(abi::page_bytes);
  space.is_user_ = true;
  std::copy_n(table_at(of_kernel().root_), kernel_slots, table_at(space.root_));
  return space;
}

// NOLINTNEXTLINE(readability-make-member-function-const): it changes the tables.
void AddressSpace::map(std::uintptr_t address, std::uint64_t physical, std::uint64_t bytes, Access access) {
  const auto below = [&](std::uint64_t table, int level) { return descend(entry_in(table, address, level), is_user_); };
  while (bytes != 0) {
    const std::uint64_t directory = below(below(root_, 3), 2);
    const bool fits_large = (address | physical) % large_page_bytes == 0 && bytes >= large_page_bytes;
    const std::uint64_t unit = fits_large ? large_page_bytes : abi::page_bytes;
    const std::uint64_t count = std::min(bytes / unit, table_entries - address / unit % table_entries);
    const std::uint64_t first = physical | for_large_page(access, is_user_);
    fill(fits_large ? &entry_in(directory, address, 1) : &entry_in(below(directory, 1), address, 0), count,
         fits_large ? first : as_small(first), unit);
    address += count * unit;
    physical += count * unit;
    bytes -= count * unit;
  }
  publish();
}

std::optional<std::uint64_t> AddressSpace::physical_of(std::uintptr_t address) const {
  address = processor::without_tag(address);
  std::uint64_t entry = root_;
  for (int level = 3; address >> 47 == 0; --level) {
    entry = entry_in(entry, address, level);
    if (!is_present(entry)) {
      break;
    }
    if (level == 0 || is_large(entry)) {
      const std::uint64_t physical = (entry & frame_mask) + address % (level == 0 ? abi::page_bytes : large_page_bytes);
      return is_user_ram(entry) ? std::optional(physical) : std::nullopt;
    }
  }
  return std::nullopt;
}

std::uint64_t AddressSpace::rest_of_page(std::uintptr_t address) const {
  address = processor::without_tag(address);
  const std::uint64_t entry = entry_in(entry_in(entry_in(root_, address, 3), address, 2), address, 1);
  const std::uint64_t unit = is_large(entry) ? large_page_bytes : abi::page_bytes;
  return unit - address % unit;
}

void AddressSpace::enter() const { use_root(root_); }

}  // namespace ternmq::kernel::arch
