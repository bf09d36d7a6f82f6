// Offsets are those of Arm's GIC architecture specifications, IHI 0048 and IHI 0069.
#include "aarch64/gic.hpp"

#include "aarch64/board.hpp"
#include "aarch64/its.hpp"
#include "aarch64/registers.hpp"
#include "bring_up.hpp"
#include "fatal.hpp"
#include "platform.hpp"
#include "scheduler.hpp"

namespace ternmq::kernel::arch {
namespace {

constexpr std::uint32_t reschedule_line = 0;
constexpr std::uint32_t stop_line = 1;
constexpr std::uint32_t timer_line = 27;
constexpr std::uint32_t first_shared_line = 32;
constexpr std::uint32_t first_special_line = 1020;
constexpr std::uint32_t first_message_line = 8192;
constexpr std::uint8_t priority = 0xA0;

// Register offsets in the distributor. A redistributor's second frame has the same ones for its CPU's private
// interrupts.
namespace offset {
constexpr std::size_t control = 0x000;
constexpr std::size_t type = 0x004;
constexpr std::size_t groups = 0x080;
constexpr std::size_t enable = 0x100;
constexpr std::size_t disable = 0x180;
constexpr std::size_t priorities = 0x400;
constexpr std::size_t targets = 0x800;
constexpr std::size_t triggers = 0xC00;
constexpr std::size_t send = 0xF00;
constexpr std::size_t routes = 0x6000;
}  // namespace offset

std::uintptr_t distributor = 0;
std::uintptr_t cpu_interface = 0;
std::uint32_t line_count = 0;
Range frame_lines;
// How to address each CPU: its affinity in GICv3, or its target bit in GICv2.
std::array<std::uint64_t, abi::cpus_max> targets;

bool is_version3() { return board.redistributors.size() != 0; }

void await_distributor() {
  while (is_version3() && has_bit(device_word(distributor + offset::control), 31)) {
  }
}

void enable(std::uintptr_t lines, std::uint32_t line) {
  device_word<std::uint8_t>(lines + offset::priorities + line) = priority;
  device_word(lines + offset::enable + line / 32 * 4) = 1U << line % 32;
}

void route_edge(std::uint32_t line, std::uint32_t cpu) {
  volatile std::uint32_t& triggers = device_word(distributor + offset::triggers + line / 16 * 4);
  triggers = triggers | 2U << line % 16 * 2;
  if (is_version3()) {
    device_word<std::uint64_t>(distributor + offset::routes + 8 * line) = targets[cpu];
  } else {
    device_word<std::uint8_t>(distributor + offset::targets + line) = static_cast<std::uint8_t>(targets[cpu]);
  }
  enable(distributor, line);
}

void set_up_distributor() {
  if (board.distributor == 0 || (!is_version3() && board.cpu_interface == 0)) {
    refuse("the firmware reports no GICv2 or GICv3 interrupt controller");
  }
  distributor = bring_up::map_device(board.distributor, is_version3() ? 64 << 10 : abi::page_bytes);
  cpu_interface = is_version3() ? 0 : bring_up::map_device(board.cpu_interface, abi::page_bytes);
  line_count = static_cast<std::uint32_t>(
      std::min<std::uint64_t>(32 * (bits_of(device_word(distributor + offset::type), 0, 5) + 1), first_special_line));
  constexpr std::uint32_t by_affinity = 1 << 4;
  device_word(distributor + offset::control) = is_version3() ? by_affinity : 0;
  await_distributor();
  for (std::uint32_t line = first_shared_line; line < line_count; line += 32) {
    device_word(distributor + offset::disable + line / 8) = UINT32_MAX;
    if (is_version3()) {
      device_word(distributor + offset::groups + line / 8) = UINT32_MAX;
    }
  }
  await_distributor();
  device_word(distributor + offset::control) = is_version3() ? by_affinity | 3 : 1;
  await_distributor();
  if (board.msi_frame != 0) {
    const std::uint32_t type = device_word(bring_up::map_device(board.msi_frame, abi::page_bytes) + 8);
    frame_lines = {bits_of(type, 16, 10), bits_of(type, 16, 10) + bits_of(type, 0, 10)};
  }
}

Redistributor find_redistributor() {
  constexpr std::uint64_t frames_bytes = 128 << 10;
  const std::uint64_t wanted = bits_of(own_affinity(), 0, 24) | bits_of(own_affinity(), 32, 8) << 24;
  for (const Range region : board.redistributors) {
    for (std::uint64_t physical = region.begin; physical < region.end;) {
      const std::uint64_t type = device_word<std::uint64_t>(bring_up::map_device(physical, abi::page_bytes) + 8);
      if (type >> 32 == wanted) {
        return {physical, bring_up::map_device(physical, frames_bytes), type};
      }
      const bool is_last = has_bit(type, 4);
      physical = is_last ? region.end : physical + (has_bit(type, 1) ? 2 : 1) * frames_bytes;
    }
  }
  refuse("the GIC has no redistributor for a CPU");
}

// Returns the base of the registers for this CPU's private interrupts.
std::uintptr_t set_up_version3(std::uint32_t cpu) {
  const Redistributor own = find_redistributor();
  volatile std::uint32_t& waker = device_word(own.address + 0x14);
  waker = waker & ~2U;
  while (has_bit(waker, 2)) {
  }
  targets[cpu] = own_affinity();
  TERNMQ_WRITE(icc_sre_el1, TERNMQ_READ(icc_sre_el1) | 1);
  TERNMQ_WRITE(icc_pmr_el1, 0xF0);
  TERNMQ_WRITE(icc_ctlr_el1, 0);
  TERNMQ_WRITE(icc_igrpen1_el1, 1);
  set_up_its(cpu, own);
  const std::uintptr_t lines = own.address + (64 << 10);
  device_word(lines + offset::groups) = UINT32_MAX;
  return lines;
}

std::uintptr_t set_up_version2(std::uint32_t cpu) {
  targets[cpu] = std::max<std::uint64_t>(device_word(distributor + offset::targets) & 0xFF, 1);  // 0 on one CPU.
  device_word(cpu_interface + 4) = 0xF0;
  device_word(cpu_interface) = 1;
  return distributor;
}

void send(std::uint32_t cpu, std::uint32_t line) {
  asm volatile("dsb ishst" : : : "memory");
  const std::uint64_t target = targets[cpu];
  if (is_version3()) {
    TERNMQ_WRITE(icc_sgi1r_el1, bits_of(target, 32, 8) << 48 | bits_of(target, 4, 4) << 44 |
                                    bits_of(target, 16, 8) << 32 | line << 24 | bits_of(target, 8, 8) << 16 |
                                    1U << target % 16);
  } else {
    device_word(distributor + offset::send) = static_cast<std::uint32_t>(target << 16 | line);
  }
}

}  // namespace

void set_up_gic(std::uint32_t cpu) {
  if (cpu == 0) {
    set_up_distributor();
  }
  const std::uintptr_t lines = is_version3() ? set_up_version3(cpu) : set_up_version2(cpu);
  device_word(lines + offset::disable) = UINT32_MAX;
  for (const std::uint32_t line : {reschedule_line, stop_line, timer_line}) {
    enable(lines, line);
  }
  if (abi::Cpu& facts = platform.cpus[cpu]; facts.msi_address == 0 && cpu < frame_lines.bytes()) {
    facts.msi_address = board.msi_frame + 0x40;
    facts.msi_data = static_cast<std::uint32_t>(frame_lines.begin + cpu);
    route_edge(facts.msi_data, cpu);
  }
}

void route_line(std::uint32_t line) {
  if (line >= first_shared_line && line < line_count) {
    route_edge(line, 0);
  }
}

void take_interrupts() {
  for (;;) {
    const std::uint64_t word = is_version3() ? TERNMQ_READ(icc_iar1_el1) : device_word(cpu_interface + 0x0C);
    const std::uint64_t line = bits_of(word, 0, is_version3() ? 24 : 10);
    asm volatile("dsb sy" : : : "memory");  // Orders later reads of memory after the interrupt.
    if (line >= first_special_line && line < first_message_line) {
      return;
    }
    if (line == stop_line) {
      halt();
    } else if (line == timer_line) {
      TERNMQ_WRITE(cntv_ctl_el0, 0);
    } else if (line >= first_shared_line) {
      scheduler::wake(abi::Program::broker, this_cpu());
    }
    if (is_version3()) {
      TERNMQ_WRITE(icc_eoir1_el1, word);
    } else {
      device_word(cpu_interface + 0x10) = static_cast<std::uint32_t>(word);
    }
  }
}

// The kernel always runs with interrupts masked. A pending one still ends the WFI, and is then handled here.
void await_interrupt() {
  asm volatile("dsb sy; wfi" : : : "memory");
  take_interrupts();
}

void interrupt_cpu(std::uint32_t cpu) { send(cpu, reschedule_line); }

void stop_other_cpus() {
  for (std::uint32_t cpu = 0; cpu < platform.cpu_count; ++cpu) {
    if (cpu != this_cpu()) {
      send(cpu, stop_line);
    }
  }
}

}  // namespace ternmq::kernel::arch
