// Brings up the first CPU, then the others, and starts the programs.
#include "aarch64/board.hpp"
#include "aarch64/cpu.hpp"
#include "aarch64/gic.hpp"
#include "aarch64/registers.hpp"
#include "aarch64/uefi.hpp"
#include "bring_up.hpp"
#include "clocks.hpp"
#include "memory.hpp"
#include "platform.hpp"
#include "screen.hpp"

// Shared with the linker script and the assembly.
#pragma GCC visibility push(hidden)
extern "C" {
extern const char image_begin, image_end, other_cpu_entry;
std::uint64_t starting_root;
bool has_gic_registers;
[[noreturn]] void enter_own_space(std::uintptr_t stack_top, void (*function)(), std::uint64_t root);
}
#pragma GCC visibility pop

namespace ternmq::kernel::arch {
namespace {

using processor::address_of;

constinit BootInfo facts;
std::uint64_t wall_clock_s = 0;
std::uintptr_t serial_address = 0;

// A hypervisor provides many virtio-mmio slots, most of them empty.
void find_virtio_devices() {
  constexpr std::uint32_t magic = 0x7472'6976;
  abi::Buses& buses = platform.buses;
  for (const abi::MappedDevice& slot : board.virtio_slots) {
    const std::uintptr_t registers = bring_up::map_device(slot.physical, 16);
    if (device_word(registers) == magic && device_word(registers + 8) != 0 &&
        buses.mapped_count < buses.mapped.size()) {
      buses.mapped[buses.mapped_count++] = slot;
    }
  }
}

void start_other_cpus() {
  for (const std::uint64_t affinity : board.cpus) {
    if (affinity == own_affinity() || !board.has_psci || platform.cpu_count == abi::cpus_max) {
      continue;
    }
    bring_up::map_stacks(platform.cpu_count);
    // Repeating this is safe: PSCI refuses it for a CPU that is already on.
    const auto signal = [](std::uint64_t it) {
      start_cpu(it, address_of(&other_cpu_entry), stack_top(platform.cpu_count));
    };
    if (!bring_up::await_next_cpu(signal, affinity)) {
      return;
    }
  }
}

[[noreturn]] void first_cpu_main() {
  board.serial.address = serial_address;
  screen::attach(facts.display);
  uefi::release_boot_memory();
  bring_up::reserve_own_memory(facts);
  set_up_this_cpu(0);
  if (wall_clock_s == 0 && board.rtc_address != 0) {
    wall_clock_s = device_word(bring_up::map_device(board.rtc_address, sizeof(std::uint32_t)));
  }
  platform.wall_at_zero_ns = wall_clock_s * second_ns + second_ns / 2 - now_ns();
  set_up_gic(0);
  find_virtio_devices();
  start_other_cpus();
  bring_up::run_first_cpu(facts);
}

[[noreturn]] void enable_mmu() {
  bring_up::reserve_own_memory(facts);
  AddressSpace& space = AddressSpace::of_kernel();
  // Map only RAM, since the CPU may read speculatively from anything that is mapped as normal memory.
  for (const Range ram : memory::all_ram()) {
    space.map(ram.begin, ram.begin, ram.bytes(), Access::write);
  }
  bring_up::map_own_memory(facts);
  serial_address = board.serial.address == 0 ? 0 : bring_up::map_device(board.serial.address, 0x100);
  starting_root = space.root();
  has_gic_registers = board.redistributors.size() != 0;
  write_back(address_of(&image_begin), address_of(&image_end) - address_of(&image_begin));
  enter_own_space(stack_top(0), first_cpu_main, starting_root);
}

}  // namespace

// The MMU is off. Only a hypervisor boots this way, and it keeps memory and caches coherent until the MMU is on.
extern "C" [[noreturn]] void direct_main(std::uintptr_t device_tree) {
  read_device_tree(device_tree, facts, true);
  enable_mmu();
}

// It returns to the boot loader only if it cannot start.
extern "C" std::uint64_t uefi_main(std::uintptr_t image, std::uintptr_t system) {
  constexpr std::uint64_t load_error = std::uint64_t{1} << 63 | 1;
  if (address_of(&image_end) > memory::address_limit) {
    uefi::print(system, "ternmq is refusing to serve: it needs RAM below the address of 512 GiB\r\n");
    return load_error;
  }
  const uefi::FirmwareInfo found = uefi::query_firmware(image, system, facts);
  wall_clock_s = found.wall_clock_s;
  platform.machine.has_uefi = true;
  read_device_tree(found.device_tree, facts, false);
  if (board.cpus.size() == 0) {
    read_acpi(facts.acpi_root);
  }
  if (!uefi::exit_boot_services(image, system, facts.display)) {
    uefi::print(system, "ternmq is refusing to serve: the firmware's ExitBootServices failed\r\n");
    return load_error;
  }
  enable_mmu();
}

extern "C" [[noreturn]] void other_cpu_main() {
  set_up_this_cpu(this_cpu());
  set_up_gic(this_cpu());
  bring_up::run_other_cpu();
}

}  // namespace ternmq::kernel::arch
