#include "x86_64/clock.hpp"

#include "clocks.hpp"
#include "fatal.hpp"
#include "platform.hpp"
#include "x86_64/registers.hpp"

namespace ternmq::kernel::arch {
namespace {

using processor::address_of;

bool has_kvm_clock() {
  constexpr std::uint32_t signature = 0x4B4D'564B;  // "KVMK"
  // A host that also poses as Hyper-V puts KVM's leaves second.
  for (const std::uint32_t leaf : {0x4000'0000U, 0x4000'0100U}) {
    if (has_bit(processor::cpuid(1).ecx, 31) && processor::cpuid(leaf).ebx == signature) {
      return has_bit(processor::cpuid(leaf + 1).eax, 3);
    }
  }
  return false;
}

void start_kvm_clock(std::uint32_t cpu) { write_msr(Msr::kvm_clock, address_of(&platform.cpus[cpu].clock) | 1); }

std::uint64_t kvm_wall_at_zero_ns() {
  static struct {
    std::uint32_t version, seconds, nanoseconds;
  } volatile wall;
  write_msr(Msr::kvm_wall_clock, address_of(&wall));
  return wall.seconds * second_ns + wall.nanoseconds;
}

abi::ClockScale measure_scale(std::uint16_t port) {
  constexpr std::uint64_t timer_hz = 3'579'545;
  constexpr std::uint64_t timer_mask = 0xFF'FFFF;  // It wraps after 4.7 s, which is longer than any stall.
  const auto read_timer = [port] { return processor::read_port<std::uint32_t>(port); };
  if (port == 0 || read_timer() == UINT32_MAX) {
    refuse("this machine has neither KVM's clock nor an ACPI timer; turn ACPI on");
  }
  const Reading first = read_together(processor::ticks, read_timer);
  while (((read_timer() - first.value) & timer_mask) < timer_hz / 25) {
    processor::relax();
  }
  const Reading last = read_together(processor::ticks, read_timer);
  const std::uint64_t elapsed_ns = ((last.value - first.value) & timer_mask) * second_ns / timer_hz;
  return clock_scale(first.reference, last.reference - first.reference, elapsed_ns);
}

std::uint8_t read_cmos(std::uint8_t index) {
  processor::write_port(0x70, index);
  return processor::read_port<std::uint8_t>(0x71);
}

// The RTC is assumed to be in UTC, and its year to be 20xx.
std::uint64_t read_rtc_s() {
  const std::uint8_t format = read_cmos(0x0B);
  const auto number = [&](unsigned raw) { return has_bit(format, 2) ? raw : raw / 16 * 10 + raw % 16; };
  const unsigned raw_hour = read_cmos(4);
  const unsigned hour = has_bit(format, 1) ? number(raw_hour) : number(raw_hour % 128) % 12 + raw_hour / 128 * 12;
  return seconds_since_epoch(2000 + number(read_cmos(9)), number(read_cmos(8)), number(read_cmos(7)), hour,
                             number(read_cmos(2)), number(read_cmos(0)));
}

std::uint64_t rtc_wall_at_zero_ns() {
  // The RTC can tick in the middle of a reading, so read until two readings agree.
  std::uint64_t seconds = read_rtc_s();
  for (std::uint64_t again = read_rtc_s(); again != seconds; again = read_rtc_s()) {
    seconds = again;
  }
  return seconds * second_ns + second_ns / 2 - now_ns();
}

}  // namespace

void set_up_first_clock(std::uint16_t acpi_timer_port) {
  if (has_kvm_clock()) {
    start_kvm_clock(0);
    platform.machine.has_host_clock = true;
    platform.wall_at_zero_ns = kvm_wall_at_zero_ns();
  } else {
    platform.cpus[0].clock = measure_scale(acpi_timer_port);
    platform.wall_at_zero_ns = rtc_wall_at_zero_ns();
  }
}

// Only KVM's clock is used: the RTC counts whole seconds, which is too coarse for corrections.
void refresh_wall_clock() {
  if (has_kvm_clock()) {
    platform.wall_at_zero_ns = kvm_wall_at_zero_ns();
  }
}

void set_up_other_clock(std::uint32_t cpu) {
  if (has_kvm_clock()) {
    start_kvm_clock(cpu);
  } else {
    platform.cpus[cpu].clock = platform.cpus[0].clock;
  }
}

}  // namespace ternmq::kernel::arch
