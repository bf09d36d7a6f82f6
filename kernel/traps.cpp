#include "traps.hpp"

#include "fatal.hpp"
#include "line.hpp"
#include "programs.hpp"
#include "scheduler.hpp"

namespace ternmq::kernel::traps {
namespace {

using namespace std::string_view_literals;

constexpr std::array fault_texts{" touched unmapped memory"sv,
                                 " ran data as code"sv,
                                 " wrote to protected memory"sv,
                                 " read protected memory"sv,
                                 " used a pointer beyond its block, or after it was freed"sv,
                                 " returned to a forged address"sv,
                                 " raised processor exception "sv};

std::array<arch::Frame*, abi::cpus_max> frames;

}  // namespace

void begin(arch::Frame& frame) { frames[arch::this_cpu()] = &frame; }

void leave() {
  arch::Frame& frame = *frames[arch::this_cpu()];
  scheduler::choose(frame);
  arch::return_to(frame);
}

void report(const Fault& fault) {
  Line line;
  line << (fault.is_user ? programs::name(scheduler::running_program()) : "the kernel")
       << fault_texts[static_cast<std::size_t>(fault.fault_kind)];
  if (fault.fault_kind == FaultKind::other) {
    line << fault.number;
  }
  if (shows_addresses()) {
    // A program's instruction address is relative to its load address, as addr2line expects.
    const std::uintptr_t base = fault.is_user ? programs::file_area(scheduler::running_program()).begin : 0;
    line << (fault.fault_kind == FaultKind::other ? " with code "sv : " at "sv) << Hex{fault.detail}
         << ", at instruction " << Hex{fault.instruction - base};
  }
  line << " on CPU " << arch::this_cpu();
  fault.is_user ? programs::fault(line) : fatal(line);
}

}  // namespace ternmq::kernel::traps
