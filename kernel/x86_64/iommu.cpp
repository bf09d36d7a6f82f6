// All devices share one domain, which maps DMA addresses to the same physical ones. Offsets are those of the VT-d
// specification, chapter 11.
#include "x86_64/iommu.hpp"

#include <algorithm>
#include <utility>

#include "bring_up.hpp"
#include "console.hpp"
#include "line.hpp"
#include "memory.hpp"
#include "platform.hpp"
#include "words.hpp"
#include "x86_64/cpu.hpp"

namespace ternmq::kernel::arch {
namespace {

using processor::at_address;

namespace offset {
constexpr std::size_t capabilities = 0x08;
constexpr std::size_t more_capabilities = 0x10;
constexpr std::size_t command = 0x18;
constexpr std::size_t status = 0x1C;
constexpr std::size_t root_table = 0x20;
constexpr std::size_t context_command = 0x28;
constexpr std::size_t fault_status = 0x34;
constexpr std::size_t fault_control = 0x38;
constexpr std::size_t fault_data = 0x3C;
constexpr std::size_t fault_address = 0x40;
constexpr std::size_t protected_memory = 0x64;
}  // namespace offset

constexpr std::uint32_t translates = 1U << 31;
constexpr std::uint32_t takes_root = 1U << 30;
constexpr std::uint32_t flushes_writes = 1U << 27;
constexpr std::uint32_t has_queue = 1U << 26;
constexpr std::uint32_t remaps_interrupts = 1U << 25;
constexpr std::uint32_t lasting_commands = 0x96FF'FFFF;
constexpr std::uint64_t readable_and_writable = 3;
constexpr std::uint64_t under_way = std::uint64_t{1} << 63;
constexpr std::uint32_t reports_max = 8;

// The root of a four-level table. RAM ends at 512 GiB, so a three-level unit can use the table under its first entry.
std::uint64_t page_root = 0;
std::uint32_t reports = 0;
bool all_are_coherent = true;

void store(std::uint64_t& entry, std::uint64_t value) {
  static_cast<volatile std::uint64_t&>(entry) = value;
  if (!all_are_coherent) {
    asm volatile("clflush %0; mfence" : : "m"(entry) : "memory");
  }
}

std::uint64_t make_table() {
  const std::uint64_t table = memory::take_cleared(abi::page_bytes);
  for (std::size_t at = 0; at < abi::page_bytes && !all_are_coherent; at += 64) {
    store(*at_address<std::uint64_t>(table + at), 0);
  }
  return table;
}

std::uint64_t* table_below(std::uint64_t& entry, std::uint64_t flags) {
  if (entry == 0) {
    store(entry, make_table() | flags);
  }
  return at_address<std::uint64_t>(memory::round_down(entry));
}

// Times out, so that an unresponsive unit cannot keep the machine from starting.
template <typename Condition>
bool await(Condition holds) {
  for (const std::uint64_t until = now_ns() + 5'000'000'000; !holds() && now_ns() < until;) {
    processor::relax();
  }
  return holds();
}

struct Unit {
  std::uintptr_t base = 0;
  std::uint64_t capabilities = 0;
  std::uint64_t more_capabilities = 0;
  std::uint64_t root = 0;

  [[nodiscard]] bool has_levels(unsigned count) const { return has_bit(capabilities, 6 + count); }
  [[nodiscard]] std::size_t records_offset() const { return 16 * bits_of(capabilities, 24, 10); }
  [[nodiscard]] std::size_t record_count() const { return bits_of(capabilities, 40, 8) + 1; }
  [[nodiscard]] std::size_t cache_command_offset() const { return 16 * bits_of(more_capabilities, 8, 10) + 8; }

  // NOLINTNEXTLINE(modernize-use-nodiscard): only the last of several must succeed.
  bool command(std::uint32_t bit, bool sets, bool awaited) const {
    const std::uint32_t lasting = device_word(base + offset::status) & lasting_commands;
    device_word(base + offset::command) = sets ? lasting | bit : lasting & ~bit;
    return await([&] { return ((device_word(base + offset::status) & bit) != 0) == awaited; });
  }

  void invalidate_caches() const {
    if (has_bit(capabilities, 4)) {
      command(flushes_writes, true, false);
    }
    for (const auto& [at, everything] : {std::pair{offset::context_command, std::uint64_t{1} << 61},
                                         {cache_command_offset(), std::uint64_t{1} << 60}}) {
      volatile std::uint64_t& word = device_word<std::uint64_t>(base + at);
      word = under_way | everything;
      await([&] { return (word & under_way) == 0; });
    }
  }

  void admit(std::uint16_t bdf) const {
    constexpr std::uint64_t present = 1;
    constexpr std::uint64_t first_domain = 1 << 8;
    std::uint64_t* const context =
        table_below(at_address<std::uint64_t>(root)[2 * (bdf >> 8)], present) + 2 * (bdf & 0xFF);
    const std::uint64_t three_levels = memory::round_down(*at_address<std::uint64_t>(page_root));
    store(context[1], first_domain | (has_levels(3) ? 1 : 2));
    store(context[0], (has_levels(3) ? three_levels : page_root) | present);
  }

  [[nodiscard]] bool start() const {
    for (const std::uint32_t left_by_firmware : {translates, remaps_interrupts, has_queue}) {
      if ((device_word(base + offset::status) & left_by_firmware) != 0) {
        command(left_by_firmware, false, false);
      }
    }
    device_word(base + offset::fault_data) = std::to_underlying(Vector::stray_dma);
    device_word(base + offset::fault_address) = static_cast<std::uint32_t>(platform.cpus[0].msi_address);
    device_word(base + offset::fault_control) = 0;
    device_word<std::uint64_t>(base + offset::root_table) = root;
    command(takes_root, true, true);
    invalidate_caches();
    const bool has_started = command(translates, true, true);
    device_word(base + offset::protected_memory) = 0;
    return has_started;
  }

  void report_faults() const {
    for (std::size_t index = 0; index < record_count(); ++index) {
      const std::uintptr_t record = base + records_offset() + 16 * index;
      const std::uint64_t facts = device_word<std::uint64_t>(record + 8);
      if (has_bit(facts, 63) && reports++ < reports_max) {
        console::write_line(Line() << "The IOMMU blocked DMA by the PCI device " << Hex{bits_of(facts, 8, 8)} << ":"
                                   << Hex{bits_of(facts, 3, 5)} << "." << bits_of(facts, 0, 3)
                                   << " to memory that is not shared with it");
      }
      device_word(record + 12) = 1U << 31;
    }
    // Mask the interrupt after `reports_max` faults, so that a faulty device cannot keep CPU 0 busy.
    device_word(base + offset::fault_control) = reports < reports_max ? 0 : 1U << 31;
    device_word(base + offset::fault_status) = 1;
  }
};

constinit ShortList<Unit, 32> units;

}  // namespace

void set_up_iommus(const AcpiInfo& facts) {
  for (const std::uint64_t physical : facts.iommus) {
    Unit unit{bring_up::map_device(physical, abi::page_bytes)};
    unit.capabilities = device_word<std::uint64_t>(unit.base + offset::capabilities);
    unit.more_capabilities = device_word<std::uint64_t>(unit.base + offset::more_capabilities);
    if (unit.capabilities != UINT64_MAX && (unit.has_levels(3) || unit.has_levels(4))) {
      unit.base = bring_up::map_device(
          physical, std::max(unit.records_offset() + 16 * unit.record_count(), unit.cache_command_offset() + 8));
      all_are_coherent = all_are_coherent && has_bit(unit.more_capabilities, 0);
      units.add(unit);
    }
  }
  if (units.size() == 0) {
    return;
  }
  page_root = make_table();
  table_below(*at_address<std::uint64_t>(page_root), readable_and_writable);
  for (Unit& unit : units) {
    unit.root = make_table();
  }
  for (const auto& [range, device] : facts.firmware_dma) {
    for (std::uint64_t page = memory::round_down(range.begin); page < range.end; page += abi::page_bytes) {
      share_page(page);
    }
    std::ranges::for_each(units, [bdf = device](const Unit& it) { it.admit(bdf); });
  }
  platform.machine.confines_devices = true;
  if (std::ranges::count_if(units, &Unit::start) != std::ranges::ssize(facts.iommus)) {
    console::write_line("An IOMMU cannot be used, so some devices are not confined");
  }
}

void report_stray_dma() { std::ranges::for_each(units, &Unit::report_faults); }

void admit_device(std::uint16_t bdf) {
  std::ranges::for_each(units, [&](const Unit& it) { it.admit(bdf); });
  finish_sharing();
}

void share_page(std::uint64_t physical) {
  auto* table = at_address<std::uint64_t>(page_root);
  for (const unsigned first_bit : {39U, 30U, 21U}) {
    table = table_below(table[bits_of(physical, first_bit, 9)], readable_and_writable);
  }
  store(table[bits_of(physical, 12, 9)], physical | readable_and_writable);
}

// An emulated unit also caches entries that are not present, so new mappings need an invalidation too.
void finish_sharing() { std::ranges::for_each(units, &Unit::invalidate_caches); }

// Nothing to do: on x86-64 every device uses MSI or MSI-X, or is polled.
void route_line(std::uint32_t /*line*/) {}

}  // namespace ternmq::kernel::arch
