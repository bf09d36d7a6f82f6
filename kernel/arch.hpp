// What the nucleus needs of a processor architecture.
#pragma once
#include <cstdint>
#include <optional>
#include <string_view>

#include "platform/baremetal/abi.hpp"
#include "x86_64/context.hpp"

namespace ternmq::nucleus::arch {

inline constexpr std::uint64_t large_page_bytes = 2 << 20;

// No kind is both writable and executable.
enum class Access : std::uint8_t { none, read, write, execute, device };

// The nucleus's own mappings are in every space, and closed to programs.
class AddressSpace {
 public:
  static AddressSpace& of_nucleus();
  static AddressSpace for_program();

  // Replaces what was there. The numbers are multiples of a page.
  void map(std::uintptr_t address, std::uint64_t physical, std::uint64_t bytes, Access access);
  // Nothing unless a program may read there, and it is RAM.
  [[nodiscard]] std::optional<std::uint64_t> physical_of(std::uintptr_t address) const;
  void enter() const;

 private:
  std::uint64_t root_ = 0;
  bool is_programs_ = false;
};

[[nodiscard]] std::uint32_t this_cpu();

struct NewThread {
  abi::Program program;
  const AddressSpace& space;
  std::uintptr_t function;
  std::uint64_t argument;
  std::uintptr_t stack_top;
  std::uintptr_t header;
};

Context& make_context(const NewThread& thread);
// Makes the thread start over. `frame` is null unless it is the one that was running.
void rewind(Context& context, Frame* frame, const NewThread& thread);
// Ends this visit from ring 3 at once, as `scheduler::choose` says.
[[noreturn]] void leave_trap();
// Saves the thread that `frame` returns to, if any, and makes it return to another.
void switch_thread(Frame& frame, Context* from, Context& to);
void grant_ports(std::uint16_t first, std::uint32_t count);

// May interrupt early.
void interrupt_after(std::uint64_t nanoseconds);
void interrupt_cpu(std::uint32_t cpu);
void await_interrupt();
// While the broker alone has a use for this CPU, its sleeps and wakes may pass the scheduler by.
void allow_short_cuts(bool allows);

void refresh_wall_clock();

void write_serial(std::string_view text);

void stop_other_cpus();
[[noreturn]] void halt();
[[noreturn]] void restart();
// Halts if the machine has no switch.
[[noreturn]] void power_off();

}  // namespace ternmq::nucleus::arch
