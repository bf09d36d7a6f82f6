#include "x86_64/acpi.hpp"

#include <algorithm>
#include <bit>

#include "acpi_tables.hpp"

namespace ternmq::kernel::arch {
namespace {

constexpr std::uint64_t root_signature = 0x2052'5450'2044'5352;  // "RSD PTR "
constexpr auto off_name = std::bit_cast<std::uint32_t>(std::array{'_', 'S', '5', '_'});

using namespace acpi;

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

void read_cpus(std::uintptr_t table, AcpiInfo& facts) {
  constexpr std::uint8_t short_form = 0;
  constexpr std::uint8_t long_form = 9;
  for (const std::uintptr_t entry : Entries<std::uint8_t>{table + header_bytes + 8, end_of(table)}) {
    const auto form = peek<std::uint8_t>(entry);
    if ((form != short_form && form != long_form) ||
        !has_bit(peek<std::uint8_t>(entry + (form == long_form ? 8 : 4)), 0)) {
      continue;
    }
    const std::uint32_t id = form == long_form ? peek<std::uint32_t>(entry + 4) : peek<std::uint8_t>(entry + 3);
    // An MSI address has eight bits for the APIC id, and 0xFF means broadcast.
    if (id < 0xFF && std::ranges::count(facts.apic_ids, id) == 0) {
      facts.apic_ids.add(static_cast<std::uint8_t>(id));
    }
  }
}

// Scans the DSDT without an AML interpreter: firmware always writes _S5_ as a short package of plain numbers.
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

// VT-d, chapter 8. A device scope has a type, a length, a bus number and a path.
void read_iommus(std::uintptr_t table, AcpiInfo& facts) {
  constexpr std::uint16_t unit = 0;
  constexpr std::uint16_t reserved_memory = 1;
  constexpr std::size_t scope_bytes = 8;
  constexpr std::uint16_t graphics = 0x0010;
  const auto place_of = [](std::uintptr_t scope) {
    return static_cast<std::uint16_t>(peek<std::uint8_t>(scope + 5) << 8 | peek<std::uint8_t>(scope + 6) << 3 |
                                      peek<std::uint8_t>(scope + 7));
  };
  for (const std::uintptr_t entry : Entries<std::uint16_t>{table + header_bytes + 12, end_of(table)}) {
    const auto kind = peek<std::uint16_t>(entry);
    const std::uintptr_t end = entry + peek<std::uint16_t>(entry + 2);
    // Skip the unit that serves only the integrated graphics, which reads the framebuffer through it.
    if (kind == unit && (end != entry + 16 + scope_bytes || place_of(entry + 16) != graphics)) {
      facts.iommus.add(peek<std::uint64_t>(entry + 8));
    } else if (kind == reserved_memory) {
      for (const std::uintptr_t scope : Entries<std::uint8_t>{entry + 24, end}) {
        facts.firmware_dma.add(
            {{peek<std::uint64_t>(entry + 8), peek<std::uint64_t>(entry + 16) + 1}, place_of(scope)});
      }
    }
  }
}

}  // namespace

void read_acpi(std::uintptr_t root_pointer, AcpiInfo& facts) {
  // The boot page tables reach no further.
  const Tables tables{root_pointer != 0 ? root_pointer : search_bios_area(), UINT32_MAX};
  if (const std::uintptr_t table = tables.find("APIC")) {
    read_cpus(table, facts);
  }
  if (const std::uintptr_t table = tables.find("FACP")) {
    facts.timer_port = peek<std::uint16_t>(table + 76);
    facts.power_port = peek<std::uint16_t>(table + 64);
    facts.off_state = find_off_state(peek<std::uint32_t>(table + 40));
  }
  if (const std::uintptr_t table = tables.find("DMAR")) {
    read_iommus(table, facts);
  }
}

}  // namespace ternmq::kernel::arch
