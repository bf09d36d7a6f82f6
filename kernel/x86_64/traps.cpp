// Decides what a fault, an interrupt or a call leads to.
#include "calls.hpp"
#include "fatal.hpp"
#include "line.hpp"
#include "programs.hpp"
#include "scheduler.hpp"
#include "x86_64/apic.hpp"
#include "x86_64/cpu.hpp"
#include "x86_64/registers.hpp"

extern "C" [[noreturn]] void return_to(ternmq::nucleus::arch::Frame& frame);

namespace ternmq::nucleus::arch {
namespace {

using namespace std::string_view_literals;

std::array<Frame*, abi::cpus_max> program_frames;  // Of the call or fault under way.

bool is_from_program(const Frame& frame) { return frame.cs % 4 != 0; }

std::string_view page_fault_deed(std::uint64_t error) {
  if (!has_bit(error, 0)) {
    return " touched unmapped memory at ";
  }
  if (has_bit(error, 4)) {
    return " ran data as code at ";
  }
  return has_bit(error, 1) ? " wrote to protected memory at "sv : " read protected memory at "sv;
}

[[noreturn, gnu::noinline]] void report_fault(const Frame& frame) {
  Line line;
  line << (is_from_program(frame) ? programs::name(scheduler::running_program()) : "the nucleus");
  if (static_cast<Vector>(frame.vector) == Vector::page_fault) {
    line << page_fault_deed(frame.error) << Hex{read_control<2>()};
  } else {
    line << " raised processor exception " << frame.vector << " with code " << Hex{frame.error};
  }
  // The instruction's address is given as addr2line wants it.
  line << ", at instruction " << Hex{frame.rip - (is_from_program(frame) ? programs::load_address : 0)} << " on CPU "
       << this_cpu();
  is_from_program(frame) ? programs::fault(line) : fatal(line);
}

void on_interrupt(Vector vector) {
  if (vector == Vector::device) {
    scheduler::wake(abi::Program::broker, this_cpu());
  }
  if (vector != Vector::spurious) {
    end_interrupt();
  }
}

}  // namespace

void leave_trap() {
  Frame& frame = *program_frames[this_cpu()];
  scheduler::choose(frame);
  return_to(frame);
}

extern "C" void on_trap(Frame& frame) {
  const auto vector = static_cast<Vector>(frame.vector);
  if (vector == Vector::call) {
    if (finish_switch(frame)) {
      return;
    }
    program_frames[this_cpu()] = &frame;
    frame.rax = serve_call(frame.rax, frame.rdi, frame.rsi, frame.rdx);
  } else if (vector >= Vector::first_interrupt) {
    on_interrupt(vector);
  } else if (vector != Vector::non_maskable) {
    program_frames[this_cpu()] = &frame;
    report_fault(frame);
  } else if (is_stopping()) {
    halt();
  } else {
    return;  // A provider's console can send one, at any instruction.
  }
  if (is_from_program(frame)) {
    scheduler::choose(frame);
  }
}

}  // namespace ternmq::nucleus::arch
