#include "x86_64/acpi.hpp"

#include <algorithm>
#include <bit>
#include <span>

#include "x86_64/multiboot.hpp"
#include "x86_64/registers.hpp"

namespace ternmq::nucleus::arch {
namespace {

constexpr std::uint64_t root_signature = 0x2052'5450'2044'5352;  // "RSD PTR "
constexpr auto cpus_signature = std::bit_cast<std::uint32_t>(std::array{'A', 'P', 'I', 'C'});
constexpr auto fixed_signature = std::bit_cast<std::uint32_t>(std::array{'F', 'A', 'C', 'P'});
constexpr auto off_name = std::bit_cast<std::uint32_t>(std::array{'_', 'S', '5', '_'});
constexpr std::uintptr_t header_bytes = 36;

// All that the boot page tables map.
bool is_reachable(std::uint64_t table) { return table != 0 && table <= UINT32_MAX; }

std::uintptr_t end_of(std::uintptr_t table) { return table + peek<std::uint32_t>(table + 4); }

std::uintptr_t search_bios_area() {
  for (std::uintptr_t at = 0x10'0000 - 32; at >= 0xE'0000; at -= 16) {
    if (peek<std::uint64_t>(at) != root_signature) {
      continue;
    }
    unsigned sum = 0;
    for (const std::uint8_t byte : peek<std::array<std::uint8_t, 20>>(at)) {
      sum += byte;
    }
    if (sum % 256 == 0) {
      return at;
    }
  }
  return 0;
}

void read_cpus(std::uintptr_t table, AcpiFacts& facts) {
  constexpr std::uint8_t short_form = 0;
  constexpr std::uint8_t long_form = 9;
  for (std::uintptr_t entry = table + header_bytes + 8; entry < end_of(table) && peek<std::uint8_t>(entry + 1) != 0;
       entry += peek<std::uint8_t>(entry + 1)) {
    const auto form = peek<std::uint8_t>(entry);
    if ((form != short_form && form != long_form) ||
        !has_bit(peek<std::uint8_t>(entry + (form == long_form ? 8 : 4)), 0)) {
      continue;
    }
    const std::uint32_t id = form == long_form ? peek<std::uint32_t>(entry + 4) : peek<std::uint8_t>(entry + 3);
    const auto known = std::span(facts.apic_ids).first(facts.cpu_count);
    // A device's message has eight bits for the id, and the last value means all.
    if (id < 0xFF && known.size() < facts.apic_ids.size() && std::ranges::count(known, id) == 0) {
      facts.apic_ids[facts.cpu_count++] = static_cast<std::uint8_t>(id);
    }
  }
}

// The table is byte code, but firmware always writes this name's value as a short package of plain numbers.
std::uint8_t find_off_state(std::uintptr_t table) {
  constexpr std::uint8_t package = 0x12;
  constexpr std::uint8_t byte_follows = 0x0A;
  for (std::uintptr_t at = table + header_bytes; table != 0 && at + 9 <= end_of(table); ++at) {
    if (peek<std::uint32_t>(at) == off_name && peek<std::uint8_t>(at + 4) == package) {
      return peek<std::uint8_t>(at + (peek<std::uint8_t>(at + 7) == byte_follows ? 8 : 7)) & 7;
    }
  }
  return 0;
}

}  // namespace

AcpiFacts read_acpi(std::uintptr_t root_pointer) {
  AcpiFacts facts;
  root_pointer = root_pointer != 0 ? root_pointer : search_bios_area();
  if (root_pointer == 0) {
    return facts;
  }
  const bool is_wide =
      peek<std::uint8_t>(root_pointer + 15) >= 2 && is_reachable(peek<std::uint64_t>(root_pointer + 24));
  const std::uintptr_t root = peek<std::uint32_t>(root_pointer + (is_wide ? 24 : 16));
  for (std::uintptr_t entry = root + header_bytes; entry < end_of(root); entry += is_wide ? 8 : 4) {
    const std::uint64_t table = is_wide ? peek<std::uint64_t>(entry) : peek<std::uint32_t>(entry);
    const std::uint32_t signature = is_reachable(table) ? peek<std::uint32_t>(table) : 0;
    if (signature == cpus_signature) {
      read_cpus(table, facts);
    } else if (signature == fixed_signature) {
      facts.timer_port = peek<std::uint16_t>(table + 76);
      facts.power_port = peek<std::uint16_t>(table + 64);
      facts.off_state = find_off_state(peek<std::uint32_t>(table + 40));
    }
  }
  return facts;
}

}  // namespace ternmq::nucleus::arch
