// The bits of a translation table entry. boot.S sets the memory attributes (MAIR_EL1) that they select.
#pragma once
#include <array>
#include <cstdint>

#include "aarch64/registers.hpp"
#include "arch.hpp"

namespace ternmq::kernel::arch::page_entry {

inline constexpr std::uint64_t present = 1;
inline constexpr std::uint64_t not_large = 1 << 1;
inline constexpr std::uint64_t tagged = 1 << 2;
inline constexpr std::uint64_t uncached = 2 << 2;
inline constexpr std::uint64_t user_accessible = 1 << 6;
inline constexpr std::uint64_t read_only = 1 << 7;
inline constexpr std::uint64_t shared_and_accessed = 7 << 8;
inline constexpr std::uint64_t not_global = 1 << 11;
inline constexpr std::uint64_t no_kernel_code = std::uint64_t{1} << 53;
inline constexpr std::uint64_t no_program_code = std::uint64_t{1} << 54;
inline constexpr std::uint64_t frame_mask = 0x0000'FFFF'FFFF'F000;

constexpr bool is_present(std::uint64_t entry) { return (entry & present) != 0; }
constexpr bool is_large(std::uint64_t entry) { return (entry & not_large) == 0; }
constexpr bool is_user_ram(std::uint64_t entry) { return (entry & (user_accessible | uncached)) == user_accessible; }
constexpr std::uint64_t as_small(std::uint64_t entry) { return entry | not_large; }
constexpr std::uint64_t for_table(std::uint64_t table, bool /*is_user*/) { return table | present | not_large; }

inline std::uint64_t for_large_page(Access access, bool is_user) {
  constexpr std::uint64_t data = present | shared_and_accessed | no_kernel_code | no_program_code;
  const std::uint64_t code = (data | read_only) & ~(is_user ? no_program_code : no_kernel_code);
  const std::array by_access{std::uint64_t{0}, data | read_only, data, data | tagged, code, data | uncached};
  return by_access[static_cast<std::size_t>(access)] | (is_user ? user_accessible | not_global : 0);
}

inline void publish() { asm volatile("dsb ishst; isb" : : : "memory"); }

inline void use_root(std::uint64_t root) {
  TERNMQ_WRITE(ttbr0_el1, root);
  asm volatile("tlbi vmalle1; dsb nsh; isb" : : : "memory");
}

}  // namespace ternmq::kernel::arch::page_entry
