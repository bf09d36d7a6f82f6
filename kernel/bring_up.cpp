#include "bring_up.hpp"

#include <algorithm>
#include <atomic>

#include "console.hpp"
#include "fatal.hpp"
#include "line.hpp"
#include "memory.hpp"
#include "platform.hpp"
#include "programs.hpp"
#include "scheduler.hpp"

// From the linker script.
extern "C" [[gnu::visibility("hidden")]] const char image_begin, code_end, constants_end, image_end;

namespace ternmq::kernel::bring_up {
namespace {

using namespace arch;
using processor::address_of;

std::atomic<std::uint32_t> running_cpus = 1;
std::uintptr_t next_device_address = devices_address;

void map_in_place(const char& from, const char& to, Access access) {
  AddressSpace::of_kernel().map(address_of(&from), address_of(&from), address_of(&to) - address_of(&from), access);
}

[[noreturn]] void run_threads() {
  Frame frame{};
  scheduler::choose(frame);
  return_to(frame);
}

}  // namespace

void reserve_own_memory(const BootInfo& facts) {
  memory::reserve({address_of(&image_begin), address_of(&image_end)});
  std::ranges::for_each(facts.modules, memory::reserve);
}

void map_own_memory(BootInfo& facts) {
  show_addresses(facts.has_word("fault-addresses"));
  platform.cpu_count = 1;
  for (const Range ram : memory::all_ram()) {
    platform.machine.ram_bytes += ram.bytes();
  }
  map_in_place(image_begin, code_end, Access::execute);
  map_in_place(code_end, constants_end, Access::read);
  map_stacks(0);
  Display& display = facts.display;
  display.address = map_device(display.address, std::uint64_t{display.line_bytes} * display.height,
                               display.may_be_cached ? Access::write : Access::device);
}

std::uintptr_t map_stacks(std::uint32_t cpu) {
  for (const std::uintptr_t top : {slot_end(cpu), emergency_stack_top(cpu)}) {
    AddressSpace::of_kernel().map(top - stack_bytes, memory::take(stack_bytes), stack_bytes, Access::write);
  }
  return stack_top(cpu);
}

std::uintptr_t map_device(std::uint64_t physical, std::uint64_t bytes, Access access) {
  const std::uint64_t offset = physical % abi::page_bytes;
  const std::uint64_t whole_bytes = memory::round_up(offset + bytes);
  AddressSpace::of_kernel().map(next_device_address, physical - offset, whole_bytes, access);
  next_device_address += whole_bytes;
  return next_device_address - whole_bytes + offset;
}

bool await_next_cpu(void (*signal)(std::uint64_t id), std::uint64_t id) {
  for (int tries = 0; tries < 1000 && running_cpus == platform.cpu_count; ++tries) {
    signal(id);
    for (const std::uint64_t until = now_ns() + 10'000'000; running_cpus == platform.cpu_count && now_ns() < until;) {
      processor::relax();
    }
  }
  if (running_cpus == platform.cpu_count) {
    console::write_line(Line() << "CPU " << platform.cpu_count
                               << " did not start, so it and all later CPUs stay unused");
    return false;
  }
  ++platform.cpu_count;
  return true;
}

void run_first_cpu(const BootInfo& facts) {
  programs::start(facts);
  run_threads();
}

void run_other_cpu() {
  ++running_cpus;
  run_threads();
}

}  // namespace ternmq::kernel::bring_up
