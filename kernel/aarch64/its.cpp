// Offsets and commands are those of IHI 0069, chapters 5 and 12. Not every ITS is cache-coherent, so all memory that it
// reads is written back from the cache.
#include "aarch64/its.hpp"

#include "aarch64/board.hpp"
#include "aarch64/registers.hpp"
#include "bring_up.hpp"
#include "fatal.hpp"
#include "memory.hpp"
#include "platform.hpp"

namespace ternmq::kernel::arch {
namespace {

using Command = std::array<std::uint64_t, 4>;

constexpr std::uint64_t valid = std::uint64_t{1} << 63;
constexpr std::uint64_t table_alignment = 64 << 10;
constexpr std::uint64_t inner_shared = 1 << 10;
constexpr std::uint64_t cached_by_its = std::uint64_t{7} << 59 | inner_shared;
constexpr std::uint64_t cached_by_redistributor = 7 << 7 | inner_shared;
constexpr std::uint32_t first_line = 8192;
constexpr std::uint32_t line_bits = 14;
constexpr std::uint32_t event_bits = 6;
static_assert(abi::cpus_max <= 1U << event_bits);

std::uintptr_t its_registers = 0;
std::uint64_t queue = 0;
std::uint64_t line_settings = 0;
std::uint64_t device_id_limit = 0;
std::uint32_t next_line = first_line;
std::array<std::uint64_t, abi::cpus_max> collection_targets;

volatile std::uint64_t& wide_word(std::size_t offset) { return device_word<std::uint64_t>(its_registers + offset); }

std::uint64_t make_shared_table(std::uint64_t bytes) {
  const std::uint64_t table = memory::take_aligned(bytes, table_alignment);
  write_back(table, bytes);
  return table;
}

void run(const Command& command) {
  constexpr std::size_t written = 0x88;
  constexpr std::size_t read = 0x90;
  const std::uint64_t at = wide_word(written);
  *processor::at_address<Command>(queue + at) = command;
  write_back(queue + at, sizeof(command));
  const std::uint64_t next = (at + sizeof(command)) % abi::page_bytes;
  wide_word(written) = next;
  for (const std::uint64_t until = now_ns() + 10'000'000'000; wide_word(read) != next;) {
    if (now_ns() > until && wide_word(read) != next) {
      fatal("a command to the GIC's ITS timed out");
    }
  }
}

void give_table(volatile std::uint64_t& setting) {
  constexpr std::uint64_t for_devices = 1;
  constexpr std::uint64_t for_collections = 4;
  const std::uint64_t kind = bits_of(setting, 56, 3);
  if (kind != for_devices && kind != for_collections) {
    return;
  }
  // Ask for 64 KiB pages, and read back the size, which may be fixed.
  setting = 2 << 8;
  const std::uint64_t page_choice = bits_of(setting, 8, 2);
  const std::uint64_t page_bytes = abi::page_bytes << 2 * page_choice;
  const std::uint64_t entry_bytes = bits_of(setting, 48, 5) + 1;
  const std::uint64_t entries = kind == for_devices ? board.first_device_id + 0x100 * platform.buses.pci_bus_count : 0;
  const std::uint64_t pages = std::min<std::uint64_t>(entries * entry_bytes / page_bytes + 1, 256);
  device_id_limit = kind == for_devices ? pages * page_bytes / entry_bytes : device_id_limit;
  setting = valid | cached_by_its | make_shared_table(pages * page_bytes) | page_choice << 8 | (pages - 1);
}

void start_its() {
  constexpr std::uint8_t enabled_with_priority = 0xA3;
  constexpr std::uint64_t line_count = (1U << line_bits) - first_line;
  its_registers = bring_up::map_device(board.its, abi::page_bytes);
  device_word(its_registers) = 0;
  while (!has_bit(device_word(its_registers), 31)) {
  }
  for (std::size_t index = 0; index < 8; ++index) {
    give_table(wide_word(0x100 + 8 * index));
  }
  queue = make_shared_table(abi::page_bytes + line_count);
  line_settings = queue + abi::page_bytes;
  __builtin_memset(processor::at_address<void>(line_settings), enabled_with_priority, line_count);
  write_back(line_settings, line_count);
  wide_word(0x80) = valid | cached_by_its | queue;
  wide_word(0x88) = 0;
  device_word(its_registers) = 1;
}

}  // namespace

void set_up_its(std::uint32_t cpu, const Redistributor& own) {
  constexpr std::uint64_t map_collection = 0x09;
  if (board.its == 0 || !has_bit(own.type, 0)) {
    return;
  }
  if (cpu == 0) {
    start_its();
  }
  device_word<std::uint64_t>(own.address + 0x70) = line_settings | cached_by_redistributor | (line_bits - 1);
  device_word<std::uint64_t>(own.address + 0x78) = make_shared_table((1U << line_bits) / 8) | cached_by_redistributor;
  device_word(own.address) = device_word(own.address) | 1;
  const bool names_addresses = has_bit(wide_word(8), 19);
  collection_targets[cpu] = names_addresses ? own.physical : bits_of(own.type, 8, 16) << 16;
  run({map_collection, 0, valid | collection_targets[cpu] | cpu});
  platform.cpus[cpu].msi_address = board.its + 0x1'0040;
  platform.cpus[cpu].msi_data = cpu;
}

void admit_device(std::uint16_t bdf) {
  constexpr std::uint64_t map_device = 0x08;
  constexpr std::uint64_t map_event = 0x0A;
  constexpr std::uint64_t synchronise = 0x05;
  const std::uint64_t id = board.first_device_id + bdf;
  if (its_registers == 0) {
    return;
  }
  if (id >= device_id_limit || next_line + platform.cpu_count > 1U << line_bits) {
    refuse("the machine has more PCI devices than the GIC's ITS supports; detach some");
  }
  const std::uint64_t events = memory::take_cleared(abi::page_bytes);
  write_back(events, abi::page_bytes);
  run({id << 32 | map_device, event_bits - 1, valid | events});
  for (std::uint32_t cpu = 0; cpu < platform.cpu_count; ++cpu) {
    run({id << 32 | map_event, std::uint64_t{next_line++} << 32 | cpu, cpu});
    run({synchronise, 0, collection_targets[cpu]});
  }
}

// There is no driver for Arm's IOMMU.
void share_page(std::uint64_t /*physical*/) {}
void finish_sharing() {}

}  // namespace ternmq::kernel::arch
