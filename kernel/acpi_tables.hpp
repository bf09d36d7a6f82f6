// Finds the firmware's ACPI tables, and walks their entries (ACPI 6.5, section 5.2).
#pragma once
#include <algorithm>
#include <cstdint>
#include <iterator>
#include <string_view>

#include "words.hpp"

namespace ternmq::kernel::acpi {

inline constexpr std::uintptr_t header_bytes = 36;

inline std::uintptr_t end_of(std::uintptr_t table) { return table + peek<std::uint32_t>(table + 4); }

inline bool has_text_at(std::uintptr_t address, std::string_view text) {
  return std::ranges::all_of(text, [&](char letter) { return peek<char>(address++) == letter; });
}

struct Tables {
  std::uintptr_t root_pointer;  // 0 if there are none.
  std::uint64_t address_max;

  // Returns the table's address, or 0 if there is no such table.
  [[nodiscard]] std::uintptr_t find(std::string_view signature) const {
    if (root_pointer == 0) {
      return 0;
    }
    const bool is_wide =
        peek<std::uint8_t>(root_pointer + 15) >= 2 && is_reachable(peek<std::uint64_t>(root_pointer + 24));
    const std::uintptr_t root =
        is_wide ? peek<std::uint64_t>(root_pointer + 24) : peek<std::uint32_t>(root_pointer + 16);
    for (std::uintptr_t entry = root + header_bytes; entry < end_of(root); entry += is_wide ? 8 : 4) {
      const std::uint64_t table = is_wide ? peek<std::uint64_t>(entry) : peek<std::uint32_t>(entry);
      if (is_reachable(table) && has_text_at(table, signature)) {
        return table;
      }
    }
    return 0;
  }

  [[nodiscard]] bool is_reachable(std::uint64_t table) const { return table != 0 && table <= address_max; }
};

// Iterates over the addresses of variable-length entries. Each has its length at the offset `LengthAt`, by default just
// after a type field of the same width.
template <typename Length, std::size_t LengthAt = sizeof(Length)>
struct Entries {
  std::uintptr_t at;
  std::uintptr_t limit;

  [[nodiscard]] Entries begin() const { return *this; }
  [[nodiscard]] static std::default_sentinel_t end() { return {}; }
  std::uintptr_t operator*() const { return at; }
  void operator++() { at += peek<Length>(at + LengthAt); }
  bool operator==(std::default_sentinel_t /*end*/) const { return at >= limit || peek<Length>(at + LengthAt) == 0; }
};

}  // namespace ternmq::kernel::acpi
