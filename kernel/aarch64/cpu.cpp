#include "aarch64/cpu.hpp"

#include <algorithm>
#include <utility>

#include "aarch64/board.hpp"
#include "aarch64/registers.hpp"
#include "bring_up.hpp"
#include "clocks.hpp"
#include "console.hpp"
#include "fatal.hpp"
#include "memory.hpp"
#include "platform.hpp"
#include "random.hpp"

namespace ternmq::kernel::arch {
namespace {

using processor::Capability;

enum class Power : std::uint32_t {
  cpu_off = 0x8400'0002,
  cpu_on = 0xC400'0003,
  system_off = 0x8400'0008,
  system_reset = 0x8400'0009,
};

void call_psci(Power function, std::uint64_t first = 0, std::uint64_t second = 0, std::uint64_t third = 0) {
  register std::uint64_t x0 asm("x0") = std::to_underlying(function);
  register std::uint64_t x1 asm("x1") = first;
  register std::uint64_t x2 asm("x2") = second;
  register std::uint64_t x3 asm("x3") = third;
  register std::uint64_t kind asm("x4") = (board.has_psci ? 1U : 0U) + (board.psci_uses_hvc ? 2U : 0U);
  asm volatile("tbz x4, #0, 2f; tbz x4, #1, 1f; hvc #0; b 2f; 1: smc #0; 2:"
               : "+r"(x0), "+r"(x1), "+r"(x2), "+r"(x3), "+r"(kind)
               :
               : "x5", "x6", "x7", "x8", "x9", "x10", "x11", "x12", "x13", "x14", "x15", "x16", "x17", "memory");
}

std::uint64_t find_capabilities() {
  const auto first = [](unsigned bit) { return bits_of(TERNMQ_READ(id_aa64isar0_el1), bit, 4); };
  const bool signs_returns =
      bits_of(TERNMQ_READ(id_aa64isar1_el1), 4, 8) != 0 || bits_of(TERNMQ_READ(s3_0_c0_c6_2), 12, 4) != 0;
  const std::array<std::pair<Capability, bool>, 11> all{{
      {Capability::floating_point, true},
      {Capability::vectors, true},
      {Capability::aes, first(4) >= 1},
      {Capability::carryless_multiply, first(4) >= 2},
      {Capability::sha1, first(8) >= 1},
      {Capability::sha256, first(12) >= 1},
      {Capability::sha512, first(12) >= 2},
      {Capability::atomics, first(20) >= 2},
      {Capability::random, first(60) >= 1},
      {Capability::signed_returns, signs_returns},
      {Capability::tags, bits_of(TERNMQ_READ(id_aa64pfr1_el1), 8, 4) >= 2},
  }};
  std::uint64_t bits = 0;
  for (const auto& [capability, is_there] : all) {
    bits |= is_there ? std::uint64_t{1} << std::to_underlying(capability) : 0;
  }
  return bits;
}

// Turns on MTE. Untagged pointers are not checked, so the allocator's own accesses need no tag, and no tags have to be
// set at boot.
void enable_tag_checks() {
  constexpr std::uint64_t tagged_ram = 0xF0;
  constexpr std::uint64_t all_have_tags = std::uint64_t{3} << 42;
  constexpr std::uint64_t faults_at_once = std::uint64_t{1} << 38;
  TERNMQ_WRITE(mair_el1, (TERNMQ_READ(mair_el1) & ~0xFF00ULL) | tagged_ram << 8);
  TERNMQ_WRITE(tcr_el1, TERNMQ_READ(tcr_el1) | std::uint64_t{1} << 57);
  TERNMQ_WRITE(s3_0_c1_c0_6, 1);                                         // GCR_EL1: never generate tag 0.
  TERNMQ_WRITE(s3_0_c1_c0_5, (bits_of(draw_random(), 0, 16) | 1) << 8);  // RGSR_EL1: the seed.
  TERNMQ_WRITE(sctlr_el1, TERNMQ_READ(sctlr_el1) | all_have_tags | faults_at_once);
}

// QEMU 7.2 stores only two tags for a whole page, which would make a correct program fault.
bool memory_tags_work() {
  const std::uintptr_t page = bring_up::map_device(memory::take(abi::page_bytes), abi::page_bytes, Access::heap);
  const std::uintptr_t first = page | std::uint64_t{1} << 56;
  processor::store_tags(processor::at_address<void>(first), 16);
  processor::store_tags(processor::at_address<void>(page + 32), 16);
  std::uintptr_t found = page;
  asm volatile(".arch armv8.5-a+memtag\n ldg %0, [%0]" : "+r"(found) : : "memory");
  return found == first;
}

void enable_protections() {
  if (bits_of(TERNMQ_READ(id_aa64mmfr1_el1), 20, 4) != 0) {
    // PAN keeps the kernel from accessing a program's pages. PXN already keeps it from executing them.
    TERNMQ_WRITE(sctlr_el1, TERNMQ_READ(sctlr_el1) & ~(std::uint64_t{1} << 23));
    TERNMQ_WRITE(s3_0_c4_c2_3, 1 << 22);  // PAN.
  }
  if (processor::has(platform.machine, Capability::signed_returns)) {
    TERNMQ_WRITE(tcr_el1, TERNMQ_READ(tcr_el1) | std::uint64_t{1} << 51);  // A signature may use the top byte too.
    TERNMQ_WRITE(sctlr_el1, TERNMQ_READ(sctlr_el1) | std::uint64_t{1} << 31);
  }
  if (processor::has(platform.machine, Capability::tags)) {
    enable_tag_checks();
  }
  AddressSpace::of_kernel().enter();
}

}  // namespace

void set_up_this_cpu(std::uint32_t cpu) {
  constexpr std::uint64_t programs_have_vectors = 3 << 20;
  constexpr std::uint64_t programs_read_counter = 1 << 1;
  if (cpu == 0) {
    platform.machine.capabilities = find_capabilities();
    platform.machine.cpu_model = static_cast<std::uint32_t>(TERNMQ_READ(midr_el1));
    if (std::array<std::uint64_t, 1> drawn{}; processor::fill_random(platform.machine, drawn)) {
      random_seed ^= drawn[0];
    }
    if (TERNMQ_READ(cntfrq_el0) == 0) {
      refuse("the firmware has not set the frequency of the CPU's counter (CNTFRQ_EL0)");
    }
    platform.cpus[0].clock = clock_scale(processor::ticks(), TERNMQ_READ(cntfrq_el0), second_ns);
  }
  platform.cpus[cpu].clock = platform.cpus[0].clock;
  TERNMQ_WRITE(cpacr_el1, programs_have_vectors);
  TERNMQ_WRITE(cntkctl_el1, programs_read_counter);
  TERNMQ_WRITE(cntv_ctl_el0, 0);
  enable_protections();
  if (cpu == 0 && processor::has(platform.machine, Capability::tags) && !memory_tags_work()) {
    platform.machine.capabilities &= ~(std::uint64_t{1} << std::to_underlying(Capability::tags));
    console::write_line("The CPU's memory tags do not work, so heap tagging is off");
  }
}

void start_cpu(std::uint64_t affinity, std::uintptr_t entry, std::uint64_t argument) {
  call_psci(Power::cpu_on, affinity, entry, argument);
}

void interrupt_after(std::uint64_t nanoseconds) {
  const std::uint64_t ticks =
      std::min(nanoseconds, abi::sleep_ns_max) * (TERNMQ_READ(cntfrq_el0) / 16) / (second_ns / 16);
  TERNMQ_WRITE(cntv_cval_el0, processor::ticks() + ticks + 1);
  TERNMQ_WRITE(cntv_ctl_el0, 1);
}

// The RTC counts whole seconds, which is too coarse for corrections.
void refresh_wall_clock() {}

void halt() {
  TERNMQ_WRITE(cntv_ctl_el0, 0);
  call_psci(Power::cpu_off);
  for (;;) {
    asm volatile("wfi");
  }
}

void restart() {
  call_psci(Power::system_reset);
  halt();
}

void power_off() {
  call_psci(Power::system_off);
  halt();
}

}  // namespace ternmq::kernel::arch
