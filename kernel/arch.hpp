// What the kernel needs of a processor architecture.
#pragma once
#include <cstdint>
#include <optional>
#include <string_view>

#include "context.hpp"  // The architecture's.
#include "layout.hpp"
#include "unikernel/sys/abi.hpp"

namespace ternmq::kernel::arch {

inline constexpr std::uint64_t large_page_bytes = 2 << 20;

// No mapping is both writable and executable. `heap` is writable, and has memory tags if the CPU supports them.
enum class Access : std::uint8_t { none, read, write, heap, execute, device };

// Every address space includes the kernel's mappings, which programs cannot access.
class AddressSpace {
 public:
  static AddressSpace& of_kernel();
  static AddressSpace for_program();

  // Replaces any existing mapping. Both addresses and the size are multiples of the page size.
  void map(std::uintptr_t address, std::uint64_t physical, std::uint64_t bytes, Access access);
  // Empty unless the address is in RAM that a program may read.
  [[nodiscard]] std::optional<std::uint64_t> physical_of(std::uintptr_t address) const;
  // The bytes from `address` to the end of its page, small or large. The address must be mapped.
  [[nodiscard]] std::uint64_t rest_of_page(std::uintptr_t address) const;
  void enter() const;
  [[nodiscard]] std::uint64_t root() const { return root_; }

 private:
  std::uint64_t root_ = 0;
  bool is_user_ = false;
};

// Each CPU's stack is in a slot of its own, so the stack's address identifies the CPU.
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
// Resets a thread to its entry point. `frame` is null unless that thread is the one that entered the kernel.
void reset_thread(Context& context, Frame* frame, const NewThread& thread);
extern "C" [[noreturn]] void return_to(Frame& frame);
// Saves the registers of `from`, if any, and changes `frame` so that the kernel returns to `to`.
void switch_thread(Frame& frame, Context* from, Context& to);
void grant_ports(std::uint16_t first, std::uint32_t count);
// These implement the device calls of `abi::Call`. `admit_device` is called at most once for each device.
void admit_device(std::uint16_t bdf);
void share_page(std::uint64_t physical);
void finish_sharing();
void route_line(std::uint32_t line);

// Sets this CPU's one-shot timer. It may fire early.
void interrupt_after(std::uint64_t nanoseconds);
void interrupt_cpu(std::uint32_t cpu);
void await_interrupt();
// While only the broker needs this CPU, its sleep and wake calls may bypass the scheduler.
void allow_fast_paths(bool allows);

void refresh_wall_clock();

// False if the port is stuck, so that some of the text was lost.
bool write_serial(std::string_view text);
// From the serial port or a keyboard. 0 if there is none.
[[nodiscard]] char read_key();

void stop_other_cpus();
[[noreturn]] void halt();
[[noreturn]] void restart();
// Halts if the firmware offers no way to power off.
[[noreturn]] void power_off();

}  // namespace ternmq::kernel::arch
