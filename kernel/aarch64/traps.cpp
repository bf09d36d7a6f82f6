// Dispatches faults, interrupts and system calls.
#include "traps.hpp"

#include "aarch64/gic.hpp"
#include "aarch64/registers.hpp"
#include "calls.hpp"
#include "scheduler.hpp"

namespace ternmq::kernel::arch {
namespace {

using traps::FaultKind;

// Exception classes in ESR_EL1. For an abort in the kernel itself, the class is one higher.
constexpr std::uint64_t call = 0x15;
constexpr std::uint64_t bad_signature = 0x1C;
constexpr std::uint64_t instruction_abort = 0x20;
constexpr std::uint64_t data_abort = 0x24;

FaultKind fault_kind_of(std::uint64_t syndrome, std::uint64_t address) {
  const std::uint64_t kind = bits_of(syndrome, 26, 6) & ~1ULL;
  const std::uint64_t cause = bits_of(syndrome, 0, 6);
  // On a failed pointer authentication, a CPU without FPAC corrupts the address instead of faulting.
  if (kind == bad_signature || (kind == instruction_abort && address >> 48 != 0)) {
    return FaultKind::forged_return;
  }
  if (kind != instruction_abort && kind != data_abort) {
    return FaultKind::other;
  }
  if (cause < 8) {
    return FaultKind::touched_unmapped;
  }
  if (cause / 4 != 3) {
    return cause == 0x11 ? FaultKind::tag_mismatch : FaultKind::other;
  }
  if (kind == instruction_abort) {
    return FaultKind::ran_data;
  }
  return has_bit(syndrome, 6) ? FaultKind::wrote_protected : FaultKind::read_protected;
}

}  // namespace

// The vector table has four slots for each origin of an exception. The second of each four is for IRQs.
extern "C" void on_trap(Frame& frame, std::uint64_t slot) {
  const std::uint64_t syndrome = TERNMQ_READ(esr_el1);
  traps::begin(frame);
  if (slot % 4 == 1) {
    take_interrupts();
  } else if (slot == 8 && bits_of(syndrome, 26, 6) == call) {
    frame.x[0] = serve_call(frame.x[0], frame.x[1], frame.x[2], frame.x[3]);
  } else {
    const std::uint64_t address = TERNMQ_READ(far_el1);
    const FaultKind fault_kind = fault_kind_of(syndrome, address);
    traps::report({.is_user = slot >= 8,
                   .fault_kind = fault_kind,
                   .number = bits_of(syndrome, 26, 6),
                   .detail = fault_kind == FaultKind::other ? syndrome : address,
                   .instruction = frame.instruction});
  }
  scheduler::choose(frame);
}

}  // namespace ternmq::kernel::arch
