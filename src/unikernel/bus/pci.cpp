#include "unikernel/bus/pci.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bitset>

#include "unikernel/sys/kernel.hpp"

namespace ternmq::unikernel {
namespace {

constexpr std::uint16_t address_port = 0xCF8;
constexpr std::uint16_t data_port = 0xCFC;

constexpr unsigned command_offset = 0x04;
constexpr unsigned header_kind_offset = 0x0E;
constexpr unsigned bridge_bus_offset = 0x19;
constexpr unsigned capabilities_offset = 0x34;
constexpr unsigned bar_count = 6;
constexpr std::uint16_t no_vendor = 0xFFFF;

constexpr unsigned bar_offset(unsigned bar) { return 0x10 + 4 * bar; }
constexpr bool is_in_ports(std::uint32_t bar) { return (bar & 1) != 0; }
constexpr bool is_wide(std::uint32_t bar) { return (bar & 7) == 4; }
constexpr std::uint32_t base_of(std::uint32_t bar) { return bar & (is_in_ports(bar) ? ~3U : ~15U); }

// Addresses where a PC has neither RAM nor fixed devices. They are used only for BARs that the firmware left
// unassigned.
std::uint32_t next_free_memory = 0xF000'0000;
std::uint32_t next_free_port = 0xC000;

// The memory-mapped configuration space (ECAM). Without it, the two configuration ports are used.
std::optional<Registers> mapped_configuration;

Registers word_of(std::uint16_t bdf, unsigned offset) {
  if (mapped_configuration) {
    return mapped_configuration->from(std::size_t{bdf} << 12 | (offset & 0xFC));
  }
  processor::write_port<std::uint32_t>(address_port, 1U << 31 | std::uint32_t{bdf} << 8 | (offset & 0xFC));
  return {data_port, true};
}

class Search {
 public:
  std::vector<PciFunction> found;

  explicit Search(unsigned bus_count) : bus_count_(bus_count) {}

  void add_bus(unsigned bus, std::optional<std::uint16_t> alias = {}) {
    constexpr unsigned bridge = 1;
    constexpr unsigned has_more_functions = 0x80;
    if (bus >= bus_count_ || searched_[bus]) {
      return;
    }
    searched_[bus] = true;
    for (unsigned slot = 0; slot < 256; ++slot) {
      const auto bdf = static_cast<std::uint16_t>(bus << 8 | slot);
      const PciFunction function(bdf, alias.value_or(bdf));
      const unsigned kind = function.vendor() == no_vendor ? 0 : function.read(header_kind_offset) & 0xFF;
      if (function.vendor() != no_vendor) {
        found.push_back(function);
      }
      if ((kind & ~has_more_functions) == bridge) {
        add_bus(function.read(bridge_bus_offset) & 0xFF, alias ? alias : alias_behind(function, bdf));
      }
      if (slot % 8 == 0 && (kind & has_more_functions) == 0) {
        slot += 7;
      }
    }
  }

 private:
  static std::optional<std::uint16_t> alias_behind(const PciFunction& bridge, std::uint16_t bdf) {
    constexpr std::uint8_t express = 0x10;
    constexpr std::uint32_t express_to_conventional = 7;
    const std::vector<unsigned> offsets = bridge.capabilities(express);
    if (offsets.empty()) {
      return bdf;
    }
    const auto first_behind = static_cast<std::uint16_t>(bridge.read(bridge_bus_offset) << 8);
    return (bridge.read(offsets[0]) >> 20 & 0xF) == express_to_conventional ? std::optional(first_behind)
                                                                            : std::nullopt;
  }

  unsigned bus_count_;
  std::bitset<256> searched_;
};

}  // namespace

// Returns the bytes from `offset` to the end of its 32-bit word.
std::uint32_t PciFunction::read(unsigned offset) const {
  return word_of(bdf_, offset).read<std::uint32_t>(0) >> (offset % 4 * 8);
}

void PciFunction::write(unsigned offset, std::uint32_t value) const {
  word_of(bdf_, offset).write<std::uint32_t>(0, value);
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

void PciFunction::assign_bars() const {
  for (unsigned bar = 0; bar < bar_count; ++bar) {
    const unsigned offset = bar_offset(bar);
    const std::uint32_t old = read(offset);
    const bool is_placed = base_of(old) != 0 || (is_wide(old) && read(offset + 4) != 0);
    bar += is_wide(old) ? 1 : 0;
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
  assign_bars();
  for (const std::uint16_t bdf : {bdf_, alias_}) {
    kernel::call(abi::Call::admit_device, bdf);
  }
  write(command_offset, (read(command_offset) & 0xFFFF) | ports_memory_and_dma | no_line_interrupt);
}

std::string PciFunction::name() const { return fmt::format("{:02x}:{:02x}.{}", bdf_ >> 8, bdf_ >> 3 & 31, bdf_ & 7); }

std::optional<Registers> PciFunction::map(unsigned bar, std::size_t offset, std::size_t bytes) const {
  const std::uint32_t low = bar < bar_count ? read(bar_offset(bar)) : 0;
  const std::uint64_t base = base_of(low) | (is_wide(low) ? std::uint64_t{read(bar_offset(bar + 1))} << 32 : 0);
  if (base == 0 || (is_in_ports(low) && (!processor::has_ports || base + offset + bytes > 0x10000))) {
    return std::nullopt;
  }
  if (is_in_ports(low)) {
    kernel::call(abi::Call::grant_ports, base + offset, bytes);
    return Registers(base + offset, true);
  }
  return Registers::map(base + offset, bytes);
}

std::uint32_t PciFunction::enable_msix(std::uint32_t cpus) const {
  constexpr std::uint8_t msi_x = 0x11;
  constexpr std::size_t entry_bytes = 16;
  const std::vector<unsigned> offsets = capabilities(msi_x);
  while (cpus > 0 && kernel::platform().cpus[cpus - 1].msi_address == 0) {
    --cpus;
  }
  if (offsets.empty() || cpus == 0) {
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
    entry.write_halves(0, kernel::platform().cpus[cpu].msi_address);
    entry.write<std::uint32_t>(8, kernel::platform().cpus[cpu].msi_data);
    entry.write<std::uint32_t>(12, 0);
  }
  write(offsets[0], (header | enabled) & ~all_masked);
  return count;
}

bool PciFunction::enable_msi() const {
  constexpr std::uint8_t msi = 0x05;
  const std::vector<unsigned> offsets = capabilities(msi);
  const abi::Cpu& cpu = kernel::platform().cpus[0];
  if (offsets.empty() || cpu.msi_address == 0) {
    return false;
  }
  const unsigned at = offsets[0];
  const std::uint32_t header = read(at);
  const bool has_wide_address = (header >> 23 & 1) != 0;
  const bool has_masks = (header >> 24 & 1) != 0;
  if (!has_wide_address && cpu.msi_address > UINT32_MAX) {
    return false;
  }
  const unsigned data_at = at + (has_wide_address ? 12 : 8);
  write(at + 4, static_cast<std::uint32_t>(cpu.msi_address));
  write(at + 8, static_cast<std::uint32_t>(cpu.msi_address >> 32));
  write(data_at, cpu.msi_data);
  if (has_masks) {
    write(data_at + 4, 0);
  }
  constexpr std::uint32_t enabled = 1 << 16;
  constexpr std::uint32_t more_messages = 7 << 20;
  write(at, (header | enabled) & ~more_messages);
  return true;
}

std::vector<PciFunction> find_pci_functions() {
  const abi::Buses& buses = kernel::platform().buses;
  kernel::call(abi::Call::grant_ports, address_port, 8);
  if (buses.pci_physical != 0) {
    mapped_configuration = Registers::map(buses.pci_physical, std::size_t{buses.pci_bus_count} << 20);
    next_free_memory = buses.pci_free_memory;
  }
  const unsigned bus_count = mapped_configuration ? buses.pci_bus_count : 256;
  Search search(bus_count);
  search.add_bus(0);
  // Other root buses are not behind a bridge. Each has a device in its first slot, and probing just that is cheap.
  for (unsigned bus = 1; bus < bus_count; ++bus) {
    if (PciFunction(static_cast<std::uint16_t>(bus << 8), 0).vendor() != no_vendor) {
      search.add_bus(bus);
    }
  }
  return std::move(search.found);
}

}  // namespace ternmq::unikernel
