#include "platform/baremetal/pci.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bitset>

#include "platform/baremetal/nucleus.hpp"

namespace ternmq::metal {
namespace {

constexpr std::uint16_t address_port = 0xCF8;
constexpr std::uint16_t data_port = 0xCFC;

constexpr unsigned command_offset = 0x04;
constexpr unsigned header_kind_offset = 0x0E;
constexpr unsigned bridge_bus_offset = 0x19;
constexpr unsigned capabilities_offset = 0x34;
constexpr unsigned window_count = 6;
constexpr std::uint16_t no_vendor = 0xFFFF;

constexpr unsigned window_offset(unsigned window) { return 0x10 + 4 * window; }
constexpr bool is_in_ports(std::uint32_t window) { return (window & 1) != 0; }
constexpr bool is_wide(std::uint32_t window) { return (window & 7) == 4; }
constexpr std::uint32_t base_of(std::uint32_t window) { return window & (is_in_ports(window) ? ~3U : ~15U); }

// Where a PC has neither RAM nor fixed devices. They matter only under firmware that places nothing.
std::uint32_t next_free_memory = 0xF000'0000;
std::uint32_t next_free_port = 0xC000;

void select(std::uint16_t place, unsigned offset) {
  processor::write_port<std::uint32_t>(address_port, 1U << 31 | std::uint32_t{place} << 8 | (offset & 0xFC));
}

void search_bus(unsigned bus, std::uint16_t vendor, std::bitset<256>& searched, std::vector<PciFunction>& found) {
  if (searched[bus]) {
    return;
  }
  searched[bus] = true;
  for (unsigned slot = 0; slot < 256; ++slot) {
    const PciFunction function(static_cast<std::uint16_t>(bus << 8 | slot));
    const auto its_vendor = static_cast<std::uint16_t>(function.read(0));
    const unsigned kind = its_vendor == no_vendor ? 0 : function.read(header_kind_offset) & 0xFF;
    constexpr unsigned bridge = 1;
    constexpr unsigned has_more_functions = 0x80;
    if (its_vendor == vendor) {
      found.push_back(function);
    } else if ((kind & ~has_more_functions) == bridge) {
      search_bus(function.read(bridge_bus_offset) & 0xFF, vendor, searched, found);
    }
    if (slot % 8 == 0 && (kind & has_more_functions) == 0) {
      slot += 7;
    }
  }
}

}  // namespace

// The bytes from `offset` to the end of its word.
std::uint32_t PciFunction::read(unsigned offset) const {
  select(place_, offset);
  return processor::read_port<std::uint32_t>(data_port) >> (offset % 4 * 8);
}

void PciFunction::write(unsigned offset, std::uint32_t value) const {
  select(place_, offset);
  processor::write_port(data_port, value);
}

std::vector<unsigned> PciFunction::capabilities(std::uint8_t kind) const {
  std::vector<unsigned> offsets;
  unsigned offset = read(capabilities_offset) & 0xFC;
  for (int seen = 0; offset != 0 && seen < 48; ++seen) {
    const std::uint32_t header = read(offset);
    if ((header & 0xFF) == kind) {
      offsets.push_back(offset);
    }
    offset = header >> 8 & 0xFC;
  }
  return offsets;
}

void PciFunction::place_windows() const {
  for (unsigned window = 0; window < window_count; ++window) {
    const unsigned offset = window_offset(window);
    const std::uint32_t old = read(offset);
    const bool is_placed = base_of(old) != 0 || (is_wide(old) && read(offset + 4) != 0);
    window += is_wide(old) ? 1 : 0;
    if (is_placed) {
      continue;
    }
    write(offset, UINT32_MAX);
    const std::uint32_t mask = base_of(read(offset));
    const std::uint32_t bytes = mask & -mask;
    if (bytes != 0) {
      std::uint32_t& next = is_in_ports(old) ? next_free_port : next_free_memory;
      next = (next + bytes - 1) / bytes * bytes + bytes;
      write(offset, next - bytes);
    }
  }
}

void PciFunction::enable() const {
  constexpr std::uint32_t ports_memory_and_dma = 7;
  constexpr std::uint32_t no_line_interrupt = 1 << 10;
  place_windows();
  write(command_offset, (read(command_offset) & 0xFFFF) | ports_memory_and_dma | no_line_interrupt);
}

std::string PciFunction::name() const {
  return fmt::format("{:02x}:{:02x}.{}", place_ >> 8, place_ >> 3 & 31, place_ & 7);
}

std::optional<Registers> PciFunction::map(unsigned window, std::size_t offset, std::size_t bytes) const {
  const std::uint32_t low = window < window_count ? read(window_offset(window)) : 0;
  const std::uint64_t base = base_of(low) | (is_wide(low) ? std::uint64_t{read(window_offset(window + 1))} << 32 : 0);
  if (base == 0 || (is_in_ports(low) && base + offset + bytes > 0x10000)) {
    return std::nullopt;
  }
  if (is_in_ports(low)) {
    nucleus::call(abi::Call::grant_ports, base + offset, bytes);
    return Registers(base + offset, true);
  }
  const std::uintptr_t address = nucleus::call(abi::Call::map_device, base + offset, bytes);
  return address == 0 ? std::nullopt : std::optional(Registers(address, false));
}

std::uint32_t PciFunction::route_messages(std::uint32_t cpus) const {
  constexpr std::uint8_t msi_x = 0x11;
  constexpr std::size_t entry_bytes = 16;
  const std::vector<unsigned> offsets = capabilities(msi_x);
  if (offsets.empty()) {
    return 0;
  }
  const std::uint32_t header = read(offsets[0]);
  const std::uint32_t table_place = read(offsets[0] + 4);
  const std::uint32_t count = std::min(cpus, (header >> 16 & 0x7FF) + 1);
  const auto table = map(table_place & 7, table_place & ~7U, count * entry_bytes);
  if (!table) {
    return 0;
  }
  constexpr std::uint32_t enabled = 1U << 31;
  constexpr std::uint32_t all_masked = 1U << 30;
  write(offsets[0], header | enabled | all_masked);
  for (std::uint32_t cpu = 0; cpu < count; ++cpu) {
    const Registers entry = table->from(cpu * entry_bytes);
    entry.write_halves(0, nucleus::platform().cpus[cpu].message_address);
    entry.write<std::uint32_t>(8, nucleus::platform().cpus[cpu].message_data);
    entry.write<std::uint32_t>(12, 0);
  }
  write(offsets[0], (header | enabled) & ~all_masked);
  return count;
}

std::vector<PciFunction> find_pci_functions(std::uint16_t vendor) {
  nucleus::call(abi::Call::grant_ports, address_port, 8);
  std::bitset<256> searched;
  std::vector<PciFunction> found;
  search_bus(0, vendor, searched, found);
  // No bridge leads to another root's bus. Its first slot is taken, and a look at that costs little.
  for (unsigned bus = 1; bus < searched.size(); ++bus) {
    if (static_cast<std::uint16_t>(PciFunction(static_cast<std::uint16_t>(bus << 8)).read(0)) != no_vendor) {
      search_bus(bus, vendor, searched, found);
    }
  }
  return found;
}

}  // namespace ternmq::metal
