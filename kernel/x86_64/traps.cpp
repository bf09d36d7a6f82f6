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
    return " touched unmapped memory";
  }
  if (has_bit(error, 4)) {
    return " ran data as code";
  }
  return has_bit(error, 1) ? " wrote to protected memory"sv : " read protected memory"sv;
}

[[noreturn, gnu::noinline]] void report_fault(const Frame& frame) {
  Line line;
  line << (is_from_program(frame) ? programs::name(scheduler::running_program()) : "the nucleus");
  const bool is_page_fault = static_cast<Vector>(frame.vector) == Vector::page_fault;
  if (is_page_fault) {
    line << page_fault_deed(frame.error);
  } else {
    line << " raised processor exception " << frame.vector;
  }
  if (shows_addresses()) {
    // The instruction's address is given as addr2line wants it.
    const std::uintptr_t base = is_from_program(frame) ? programs::file_area(scheduler::running_program()).begin : 0;
    line << (is_page_fault ? " at "sv : " with code "sv) << Hex{is_page_fault ? read_control<2>() : frame.error}
         << ", at instruction " << Hex{frame.rip - base};
  }
  line << " on CPU " << this_cpu();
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
