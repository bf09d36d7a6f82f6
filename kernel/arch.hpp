// What the nucleus needs of a processor architecture.
#pragma once
#include <cstdint>
#include <optional>
#include <string_view>

#include "context.hpp"  // The architecture's.
#include "layout.hpp"
#include "unikernel/sys/abi.hpp"

namespace ternmq::nucleus::arch {

inline constexpr std::uint64_t large_page_bytes = 2 << 20;

// No kind is both writable and executable. A heap is writable, and has tags where the CPU has them.
enum class Access : std::uint8_t { none, read, write, heap, execute, device };

// The nucleus's own mappings are in every space, and closed to programs.
class AddressSpace {
 public:
  static AddressSpace& of_nucleus();
  static AddressSpace for_program();

  // Replaces what was there. The numbers are multiples of a page.
  void map(std::uintptr_t address, std::uint64_t physical, std::uint64_t bytes, Access access);
  // Nothing unless a program may read there, and it is RAM.
  [[nodiscard]] std::optional<std::uint64_t> physical_of(std::uintptr_t address) const;
  // In bytes, of a large page too. The address must be mapped.
  [[nodiscard]] std::uint64_t rest_of_page(std::uintptr_t address) const;
  void enter() const;
  [[nodiscard]] std::uint64_t root() const { return root_; }

 private:
  std::uint64_t root_ = 0;
  bool is_programs_ = false;
};

// Each CPU's stack has its own slot.
[[nodiscard]] inline std::uint32_t this_cpu() {
  const auto stack = reinterpret_cast<std::uintptr_t>(__builtin_frame_address(0));
  return stack < stacks_address ? 0 : static_cast<std::uint32_t>((stack - stacks_address) / stack_slot_bytes);
}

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
extern "C" [[noreturn]] void return_to(Frame& frame);
// Saves the thread that `frame` returns to, if any, and makes it return to another.
void switch_thread(Frame& frame, Context* from, Context& to);
void grant_ports(std::uint16_t first, std::uint32_t count);
// As the calls of the same names. A device is admitted once.
void admit_device(std::uint16_t place);
void share_page(std::uint64_t physical);
void finish_sharing();
void route_line(std::uint32_t line);

// May interrupt early.
void interrupt_after(std::uint64_t nanoseconds);
void interrupt_cpu(std::uint32_t cpu);
void await_interrupt();
// While the broker alone has a use for this CPU, its sleeps and wakes may pass the scheduler by.
void allow_short_cuts(bool allows);

void refresh_wall_clock();

// False if the port is stuck, so that some of the text was lost.
bool write_serial(std::string_view text);
// From the serial port or a keyboard. 0 if there is none.
[[nodiscard]] char read_key();

void stop_other_cpus();
[[noreturn]] void halt();
[[noreturn]] void restart();
// Halts if the machine has no switch.
[[noreturn]] void power_off();

}  // namespace ternmq::nucleus::arch
