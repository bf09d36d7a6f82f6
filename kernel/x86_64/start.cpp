// Brings up the first CPU, then the others, and starts the programs.
#include <algorithm>
#include <atomic>

#include "console.hpp"
#include "fatal.hpp"
#include "line.hpp"
#include "memory.hpp"
#include "platform.hpp"
#include "programs.hpp"
#include "scheduler.hpp"
#include "screen.hpp"
#include "x86_64/acpi.hpp"
#include "x86_64/apic.hpp"
#include "x86_64/clock.hpp"
#include "x86_64/cpu.hpp"
#include "x86_64/layout.hpp"
#include "x86_64/multiboot.hpp"
#include "x86_64/registers.hpp"
#include "x86_64/serial.hpp"

// Shared with the linker script and the assembly.
extern "C" {
extern const char image_begin, code_end, constants_end, image_end, trampoline, trampoline_end;
std::uint64_t starting_root;
std::uint64_t starting_stack;
[[noreturn]] void continue_on_stack(std::uintptr_t top, void (*function)());
[[noreturn]] void return_to(ternmq::nucleus::arch::Frame& frame);
}

namespace ternmq::nucleus::arch {
namespace {

using processor::address_of;

constinit BootFacts facts;
constinit AcpiFacts acpi;
std::atomic<std::uint32_t> running_cpus = 1;

void map_in_place(std::uint64_t begin, std::uint64_t end, Access access) {
  AddressSpace::of_nucleus().map(begin, begin, end - begin, access);
}

void map_stacks(std::uint32_t cpu) {
  for (const std::uintptr_t top : {slot_end(cpu), emergency_stack_top(cpu)}) {
    AddressSpace::of_nucleus().map(top - stack_bytes, memory::take(stack_bytes), stack_bytes, Access::write);
  }
}

void enter_own_address_space() {
  map_in_place(0, memory::round_up(memory::top(), large_page_bytes), Access::write);
  map_in_place(0, abi::page_bytes, Access::none);
  map_in_place(address_of(&image_begin), address_of(&code_end), Access::execute);
  map_in_place(address_of(&code_end), address_of(&constants_end), Access::read);
  map_stacks(0);
  Display display = facts.display;
  const std::uint64_t offset = display.address % abi::page_bytes;
  AddressSpace::of_nucleus().map(display_address, display.address - offset,
                                 memory::round_up(offset + display.line_bytes * display.height), Access::write);
  AddressSpace::of_nucleus().enter();
  display.address = display_address + offset;
  screen::attach(display);
}

void await_cpu(std::uint32_t cpu, std::uint64_t patience_ns) {
  const std::uint64_t until = now_ns() + patience_ns;
  while (running_cpus <= cpu && now_ns() < until) {
    processor::relax();
  }
}

void start_other_cpus() {
  std::copy(&trampoline, &trampoline_end, processor::at_address<char>(trampoline_address));
  starting_root = read_control<3>();
  platform.cpu_count = 1;
  for (std::uint32_t i = 0; i < acpi.cpu_count && platform.cpu_count < abi::cpus_max; ++i) {
    const std::uint8_t id = acpi.apic_ids[i];
    if (id == apic_id(0)) {
      continue;
    }
    const std::uint32_t cpu = platform.cpu_count;
    map_stacks(cpu);
    starting_stack = stack_top(cpu);
    send_reset_signal(id);
    // A CPU that has started ignores the signal. A busy host can take seconds to run it.
    for (int tries = 0; tries < 1000 && running_cpus <= cpu; ++tries) {
      send_start_signal(id, trampoline_address);
      await_cpu(cpu, 10'000'000);
    }
    if (running_cpus <= cpu) {
      send_reset_signal(id);
      console::write_line(Line() << "CPU " << cpu << " does not start, so it and those after it stay unused");
      return;
    }
    ++platform.cpu_count;
  }
}

[[noreturn]] void run_threads() {
  Frame frame{};
  scheduler::choose(frame);
  return_to(frame);
}

[[noreturn]] void first_cpu_main() {
  set_up_this_cpu(0);
  set_up_first_clock(acpi.timer_port);
  set_up_apic(0);
  start_other_cpus();
  programs::start(facts);
  run_threads();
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
  heed_command_line({facts.command_line.begin(), facts.command_line.end()});
  if (facts.display.address <= UINT32_MAX) {  // The boot page tables reach no further.
    screen::attach(facts.display);
  }
  acpi = read_acpi(facts.acpi_root);
  constexpr Range firmware_area{0, 1 << 20};
  memory::reserve(firmware_area);
  memory::reserve({address_of(&image_begin), address_of(&image_end)});
  std::ranges::for_each(facts.modules, memory::reserve);
  enter_own_address_space();
  continue_on_stack(stack_top(0), first_cpu_main);
}

extern "C" [[noreturn]] void other_cpu_main() {
  const std::uint32_t cpu = this_cpu();
  set_up_this_cpu(cpu);
  set_up_other_clock(cpu);
  set_up_apic(cpu);
  ++running_cpus;
  run_threads();
}

}  // namespace ternmq::nucleus::arch
