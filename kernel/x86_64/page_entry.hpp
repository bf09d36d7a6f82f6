// The bits of a page table's entries.
#pragma once
#include <array>
#include <cstdint>

#include "arch.hpp"
#include "x86_64/registers.hpp"

namespace ternmq::kernel::arch::page_entry {

inline constexpr std::uint64_t present = 1;
inline constexpr std::uint64_t writable = 1 << 1;
inline constexpr std::uint64_t user_accessible = 1 << 2;
inline constexpr std::uint64_t uncached = 3 << 3;
inline constexpr std::uint64_t accessed_and_dirty = 3 << 5;  // Preset, to save faults in the hypervisor.
inline constexpr std::uint64_t large = 1 << 7;
inline constexpr std::uint64_t no_execute = std::uint64_t{1} << 63;
inline constexpr std::uint64_t frame_mask = 0x000F'FFFF'FFFF'F000;

constexpr bool is_present(std::uint64_t entry) { return (entry & present) != 0; }
constexpr bool is_large(std::uint64_t entry) { return (entry & large) != 0; }
constexpr bool is_user_ram(std::uint64_t entry) { return (entry & (user_accessible | uncached)) == user_accessible; }
constexpr std::uint64_t as_small(std::uint64_t entry) { return entry & ~large; }

constexpr std::uint64_t for_table(std::uint64_t table, bool is_user) {
  return table | present | writable | (is_user ? user_accessible : 0);
}

inline std::uint64_t for_large_page(Access access, bool is_user) {
  constexpr std::uint64_t code = present | accessed_and_dirty;
  constexpr std::uint64_t data = code | writable | no_execute;
  constexpr std::array by_access{std::uint64_t{0}, code | no_execute, data, data, code, data | uncached};
  return by_access[static_cast<std::size_t>(access)] | large | (is_user ? user_accessible : 0);
}

// x86-64 needs no barrier: the page table walker sees the CPU's own stores.
inline void publish() {}
inline void use_root(std::uint64_t root) { write_control<3>(root); }

}  // namespace ternmq::kernel::arch::page_entry
