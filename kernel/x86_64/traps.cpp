// Dispatches faults, interrupts and system calls.
#include "traps.hpp"

#include "calls.hpp"
#include "fatal.hpp"
#include "scheduler.hpp"
#include "x86_64/apic.hpp"
#include "x86_64/cpu.hpp"
#include "x86_64/iommu.hpp"
#include "x86_64/registers.hpp"

namespace ternmq::kernel::arch {
namespace {

using traps::FaultKind;

bool is_from_program(const Frame& frame) { return frame.cs % 4 != 0; }

FaultKind page_fault_kind(std::uint64_t error) {
  if (!has_bit(error, 0)) {
    return FaultKind::touched_unmapped;
  }
  if (has_bit(error, 4)) {
    return FaultKind::ran_data;
  }
  return has_bit(error, 1) ? FaultKind::wrote_protected : FaultKind::read_protected;
}

[[noreturn, gnu::noinline]] void report_fault(const Frame& frame) {
  const bool is_page_fault = static_cast<Vector>(frame.vector) == Vector::page_fault;
  traps::report({.is_user = is_from_program(frame),
                 .fault_kind = is_page_fault ? page_fault_kind(frame.error) : FaultKind::other,
                 .number = frame.vector,
                 .detail = is_page_fault ? read_control<2>() : frame.error,
                 .instruction = frame.rip});
}

void on_interrupt(Vector vector) {
  if (vector == Vector::device) {
    scheduler::wake(abi::Program::broker, this_cpu());
  } else if (vector == Vector::stray_dma) {
    report_stray_dma();
  }
  if (vector != Vector::spurious) {
    end_interrupt();
  }
}

}  // namespace

extern "C" void on_trap(Frame& frame) {
  const auto vector = static_cast<Vector>(frame.vector);
  if (vector == Vector::call) {
    if (finish_switch(frame)) {
      return;
    }
    traps::begin(frame);
    frame.rax = serve_call(frame.rax, frame.rdi, frame.rsi, frame.rdx);
  } else if (vector >= Vector::first_interrupt) {
    on_interrupt(vector);
  } else if (vector != Vector::non_maskable) {
    traps::begin(frame);
    report_fault(frame);
  } else if (is_stopping()) {
    halt();
  } else {
    return;  // Ignore the NMI: a hosting provider's console can send one at any time.
  }
  if (is_from_program(frame)) {
    scheduler::choose(frame);
  }
}

}  // namespace ternmq::kernel::arch
