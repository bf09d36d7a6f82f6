// Four-level page tables. The nucleus has the root's first two slots, and programs have the rest of the lower half.
#include <algorithm>

#include "arch.hpp"
#include "memory.hpp"
#include "platform/baremetal/processor.hpp"
#include "x86_64/registers.hpp"

namespace ternmq::nucleus::arch {
namespace {

constexpr std::uint64_t present = 1;
constexpr std::uint64_t writable = 1 << 1;
constexpr std::uint64_t for_programs = 1 << 2;
constexpr std::uint64_t uncached = 3 << 3;
constexpr std::uint64_t accessed_and_dirty = 3 << 5;  // Set beforehand, which spares a hypervisor a fault for each.
constexpr std::uint64_t large = 1 << 7;
constexpr std::uint64_t no_execute = std::uint64_t{1} << 63;
constexpr std::uint64_t frame_mask = 0x000F'FFFF'FFFF'F000;
constexpr std::size_t table_entries = 512;
constexpr std::size_t nucleus_slots = 2;

constinit AddressSpace nucleus_space;

std::uint64_t* table_at(std::uint64_t entry) { return processor::at_address<std::uint64_t>(entry & frame_mask); }

// Level 0 maps pages.
std::uint64_t& entry_in(std::uint64_t table, std::uintptr_t address, int level) {
  return table_at(table)[(address >> (12 + 9 * level)) % table_entries];
}

std::uint64_t flags_for(Access access) {
  constexpr std::uint64_t readable = present | accessed_and_dirty;
  constexpr std::array by_access{std::uint64_t{0}, readable | no_execute, readable | writable | no_execute, readable,
                                 readable | writable | no_execute | uncached};
  return by_access[static_cast<std::size_t>(access)];
}

void fill(std::uint64_t* entries, std::uint64_t count, std::uint64_t first, std::uint64_t step) {
  for (std::uint64_t i = 0; i < count; ++i) {
    entries[i] = first + i * step;
  }
}

// Makes the entry name a table, which says what the entry said.
std::uint64_t descend(std::uint64_t& entry, std::uint64_t owner) {
  if ((entry & present) == 0) {
    entry = memory::take_cleared(abi::page_bytes) | present | writable | owner;
  } else if ((entry & large) != 0) {
    const std::uint64_t table = memory::take(abi::page_bytes);
    fill(table_at(table), table_entries, entry & ~large, abi::page_bytes);
    entry = table | present | writable | owner;
  }
  return entry;
}

}  // namespace

AddressSpace& AddressSpace::of_nucleus() {
  if (nucleus_space.root_ == 0) {
    nucleus_space.root_ = memory::take_cleared(abi::page_bytes);
    for (std::size_t slot = 0; slot < nucleus_slots; ++slot) {
      descend(table_at(nucleus_space.root_)[slot], 0);
    }
  }
  return nucleus_space;
}

AddressSpace AddressSpace::for_program() {
  AddressSpace space;
  space.root_ = memory::take_cleared(abi::page_bytes);
  space.is_programs_ = true;
  std::copy_n(table_at(of_nucleus().root_), nucleus_slots, table_at(space.root_));
  return space;
}

// NOLINTNEXTLINE(readability-make-member-function-const): it changes the tables.
void AddressSpace::map(std::uintptr_t address, std::uint64_t physical, std::uint64_t bytes, Access access) {
  const std::uint64_t owner = is_programs_ ? for_programs : 0;
  const std::uint64_t flags = flags_for(access) | owner;
  while (bytes != 0) {
    const std::uint64_t directory = descend(entry_in(descend(entry_in(root_, address, 3), owner), address, 2), owner);
    const bool is_large = (address | physical) % large_page_bytes == 0 && bytes >= large_page_bytes;
    const std::uint64_t unit = is_large ? large_page_bytes : abi::page_bytes;
    const std::uint64_t count = std::min(bytes / unit, table_entries - address / unit % table_entries);
    std::uint64_t& slot = entry_in(directory, address, 1);
    fill(is_large ? &slot : &entry_in(descend(slot, owner), address, 0), count,
         physical | flags | (is_large ? large : 0), unit);
    address += count * unit;
    physical += count * unit;
    bytes -= count * unit;
  }
}

std::optional<std::uint64_t> AddressSpace::physical_of(std::uintptr_t address) const {
  std::uint64_t entry = root_;
  for (int level = 3; address >> 47 == 0; --level) {
    entry = entry_in(entry, address, level);
    if ((entry & (present | for_programs | uncached)) != (present | for_programs)) {
      break;
    }
    if (level == 0 || (entry & large) != 0) {
      return (entry & frame_mask) + address % (level == 0 ? abi::page_bytes : large_page_bytes);
    }
  }
  return std::nullopt;
}

void AddressSpace::enter() const { write_control<3>(root_); }

}  // namespace ternmq::nucleus::arch
