// Brings up the first CPU, then the others, and starts the programs.
#include <algorithm>

#include "bring_up.hpp"
#include "memory.hpp"
#include "platform.hpp"
#include "screen.hpp"
#include "x86_64/acpi.hpp"
#include "x86_64/apic.hpp"
#include "x86_64/clock.hpp"
#include "x86_64/cpu.hpp"
#include "x86_64/iommu.hpp"
#include "x86_64/multiboot.hpp"
#include "x86_64/serial.hpp"

// Shared with the assembly.
extern "C" {
extern const char trampoline[], trampoline_end[];  // NOLINT(modernize-avoid-c-arrays): their sizes are unknown here.
std::uint64_t starting_root;
std::uint64_t starting_stack;
[[noreturn]] void continue_on_stack(std::uintptr_t top, void (*function)());
}

namespace ternmq::kernel::arch {
namespace {

constexpr std::uintptr_t trampoline_address = 0x8000;

constinit BootInfo facts;
constinit AcpiInfo acpi;

void start_other_cpus() {
  std::copy(trampoline, trampoline_end, processor::at_address<char>(trampoline_address));
  starting_root = AddressSpace::of_kernel().root();
  for (const std::uint8_t id : acpi.apic_ids) {
    if (id == apic_id(0) || platform.cpu_count == abi::cpus_max) {
      continue;
    }
    starting_stack = bring_up::map_stacks(platform.cpu_count);
    send_init_ipi(id);
    // Repeating this is safe: a CPU that has started ignores a startup IPI.
    if (!bring_up::await_next_cpu(
            [](std::uint64_t it) { send_startup_ipi(static_cast<std::uint8_t>(it), trampoline_address); }, id)) {
      send_init_ipi(id);
      return;
    }
  }
}

[[noreturn]] void first_cpu_main() {
  set_up_this_cpu(0);
  set_up_first_clock(acpi.timer_port);
  set_up_apic(0);
  if (!facts.has_word("iommu=off")) {
    set_up_iommus(acpi);
  }
  start_other_cpus();
  bring_up::run_first_cpu(facts);
}

}  // namespace

void power_off() {
  constexpr std::uint16_t enter_sleep = 1 << 13;
  if (acpi.power_port != 0) {
    processor::write_port(acpi.power_port, static_cast<std::uint16_t>(acpi.off_state << 10 | enter_sleep));
  }
  halt();
}

extern "C" [[noreturn]] void boot_main(std::uint32_t magic, std::uintptr_t information) {
  set_up_serial();
  build_descriptor_tables();
  read_multiboot(magic, information, facts);
  if (facts.display.address <= UINT32_MAX) {  // The boot page tables reach no further.
    screen::attach(facts.display);
  }
  if (facts.display.kind == Display::Kind::text) {
    processor::write_port<std::uint16_t>(0x3D4, 0x200A);  // Hides the cursor, which would stay where GRUB left it.
  }
  read_acpi(facts.acpi_root, acpi);
  constexpr Range firmware_area{0, 1 << 20};
  memory::reserve(firmware_area);
  bring_up::reserve_own_memory(facts);
  AddressSpace& space = AddressSpace::of_kernel();
  space.map(0, 0, memory::round_up(memory::top(), large_page_bytes), Access::write);
  space.map(0, 0, abi::page_bytes, Access::none);
  bring_up::map_own_memory(facts);
  space.enter();
  screen::attach(facts.display);
  continue_on_stack(stack_top(0), first_cpu_main);
}

extern "C" [[noreturn]] void other_cpu_main() {
  const std::uint32_t cpu = this_cpu();
  set_up_this_cpu(cpu);
  set_up_other_clock(cpu);
  set_up_apic(cpu);
  bring_up::run_other_cpu();
}

}  // namespace ternmq::kernel::arch
