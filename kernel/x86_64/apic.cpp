#include "x86_64/apic.hpp"

#include <algorithm>
#include <utility>

#include "bring_up.hpp"
#include "platform.hpp"
#include "x86_64/clock.hpp"
#include "x86_64/cpu.hpp"
#include "x86_64/registers.hpp"

// Shared with fast_paths.S.
extern "C" {
std::array<std::uint8_t, ternmq::abi::cpus_max> apic_ids;
std::uint64_t timer_scale;  // Ticks per nanosecond, times 2^24.
std::uint32_t watch_ticks;  // Ticks per second, the watchdog's period.
}

namespace ternmq::kernel::arch {
namespace {

enum class Register : std::uint8_t {
  id = 0x02,
  priority = 0x08,
  end_of_interrupt = 0x0B,
  spurious = 0x0F,
  command = 0x30,
  destination = 0x31,
  timer = 0x32,
  legacy_line = 0x35,
  timer_start = 0x38,
  timer_count = 0x39,
  timer_divisor = 0x3E,
};

constexpr std::uint32_t masked = 1 << 16;

bool uses_msrs = false;
std::uintptr_t apic_address = 0;

Msr msr_of(Register name) { return static_cast<Msr>(std::to_underlying(Msr::x2apic) + std::to_underlying(name)); }

volatile std::uint32_t& word_of(Register name) {
  return *processor::at_address<volatile std::uint32_t>(apic_address + 16 * std::to_underlying(name));
}

std::uint32_t read(Register name) {
  return uses_msrs ? static_cast<std::uint32_t>(read_msr(msr_of(name))) : word_of(name);
}

void write(Register name, std::uint32_t value) {
  if (uses_msrs) {
    write_msr(msr_of(name), value);
  } else {
    word_of(name) = value;
  }
}

void send(std::uint8_t id, std::uint32_t command) {
  constexpr std::uint32_t asserted = 1 << 14;
  if (uses_msrs) {
    // A write to the x2APIC's ICR is not ordered after earlier stores, which the other CPU is about to read.
    asm volatile("mfence; lfence" : : : "memory");
    write_msr(msr_of(Register::command), std::uint64_t{id} << 32 | command | asserted);
    return;
  }
  while (has_bit(read(Register::command), 12)) {
    processor::relax();
  }
  write(Register::destination, std::uint32_t{id} << 24);
  write(Register::command, command | asserted);
}

void calibrate_timer() {
  constexpr std::uint64_t span_ns = 4'000'000;
  write(Register::timer, masked);
  write(Register::timer_start, UINT32_MAX);
  const auto read_timer = [] { return UINT32_MAX - read(Register::timer_count); };
  const Reading first = read_together(now_ns, read_timer);
  while (now_ns() < first.reference + span_ns) {
    processor::relax();
  }
  const Reading last = read_together(now_ns, read_timer);
  timer_scale = ((last.value - first.value) << 24) / (last.reference - first.reference);
  watch_ticks = static_cast<std::uint32_t>(timer_scale * 1'000'000'000 >> 24);
  write(Register::timer_start, 0);
}

}  // namespace

void set_up_apic(std::uint32_t cpu) {
  constexpr std::uint64_t enabled = 1 << 11;
  constexpr std::uint64_t through_msrs = 1 << 10;
  const std::uint64_t base = read_msr(Msr::apic_base) | enabled;
  if (cpu == 0) {
    uses_msrs = has_bit(processor::cpuid(1).ecx, 21);
    apic_address = bring_up::map_device(base & ~0xFFFULL, abi::page_bytes);
    // Mask the two legacy 8259 PICs.
    processor::write_port<std::uint8_t>(0x21, 0xFF);
    processor::write_port<std::uint8_t>(0xA1, 0xFF);
  }
  write_msr(Msr::apic_base, base);
  if (uses_msrs) {
    write_msr(Msr::apic_base, base | through_msrs);
  }
  constexpr std::uint32_t software_enabled = 1 << 8;
  constexpr std::uint32_t by_sixteen = 3;
  write(Register::spurious, software_enabled | std::to_underlying(Vector::spurious));
  write(Register::priority, 0);
  write(Register::legacy_line, masked);
  write(Register::timer_divisor, by_sixteen);
  if (cpu == 0) {
    calibrate_timer();
  }
  write(Register::timer, std::to_underlying(Vector::timer));
  apic_ids[cpu] = static_cast<std::uint8_t>(read(Register::id) >> (uses_msrs ? 0 : 24));
  platform.cpus[cpu].msi_address = 0xFEE0'0000 | std::uint32_t{apic_ids[cpu]} << 12;
  platform.cpus[cpu].msi_data = std::to_underlying(Vector::device);
}

std::uint8_t apic_id(std::uint32_t cpu) { return apic_ids[cpu]; }
void end_interrupt() { write(Register::end_of_interrupt, 0); }

void send_init_ipi(std::uint8_t id) { send(id, 0x500); }
void send_startup_ipi(std::uint8_t id, std::uintptr_t page) {
  send(id, 0x600 | static_cast<std::uint32_t>(page >> 12));
}

void interrupt_after(std::uint64_t nanoseconds) {
  const std::uint64_t ticks = (std::min(nanoseconds, abi::sleep_ns_max) * timer_scale >> 24) + 1;
  write(Register::timer_start, static_cast<std::uint32_t>(std::min<std::uint64_t>(ticks, UINT32_MAX)));
}

void interrupt_cpu(std::uint32_t cpu) { send(apic_ids[cpu], std::to_underlying(Vector::reschedule)); }

void allow_fast_paths(bool allows) {
  static_assert(std::to_underlying(abi::Call::sleep) == 0 && std::to_underlying(abi::Call::wake) == 1);
  *processor::at_address<std::uint64_t>(stack_top(this_cpu())) = allows && uses_msrs ? platform.cpu_count : 0;
}

void stop_other_cpus() {
  constexpr std::uint32_t non_maskable = 0x400;
  for (std::uint32_t cpu = 0; cpu < platform.cpu_count; ++cpu) {
    if (cpu != this_cpu()) {
      send(apic_ids[cpu], non_maskable);
    }
  }
}

}  // namespace ternmq::kernel::arch
