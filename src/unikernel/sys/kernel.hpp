// Wrappers for the kernel's system calls. `abi::Call` says what each does.
#pragma once
#include <algorithm>
#include <cstdint>
#include <string_view>

#include "base/bytes.hpp"
#include "base/time.hpp"
#include "unikernel/sys/processor.hpp"

namespace ternmq::unikernel {

// Each program defines this. It runs on the first thread, after the constructors.
[[noreturn]] void program_main();

namespace kernel {

inline const abi::Start* start_info = nullptr;

inline const abi::Start& start() { return *start_info; }
inline const abi::Platform& platform() { return *start_info->platform; }
inline std::uint32_t this_cpu() { return processor::thread_header()->cpu; }

inline RunTime run_time() { return RunTime{Duration{processor::nanoseconds(platform().cpus[this_cpu()].clock)}}; }
// What the time servers have added to the host's clock.
inline std::atomic<Duration> wall_correction{};
inline Duration since_epoch(RunTime now) {
  return now.time_since_epoch() + Duration{platform().wall_at_zero_ns.load()} + wall_correction.load();
}

inline Now clocks_at(RunTime now) {
  using namespace std::chrono;
  const Duration wall = since_epoch(now);
  return {now, WallTime{floor<seconds>(wall)}, static_cast<std::uint32_t>(wall % seconds{1} / microseconds{1})};
}

inline Bytes module_bytes(abi::Module module) {
  const abi::Region region = start().modules[static_cast<std::size_t>(module)];
  return {processor::at_address<const std::uint8_t>(region.address), region.bytes};
}

inline std::uint64_t call(abi::Call call, std::uint64_t first = 0, std::uint64_t second = 0, std::uint64_t third = 0) {
  return processor::call_kernel(call, first, second, third);
}

inline void sleep_until(RunTime deadline) {
  const Duration span = std::clamp(deadline - run_time(), Duration{0}, Duration{abi::sleep_ns_max});
  call(abi::Call::sleep, deadline.time_since_epoch().count(), span.count());
}

inline void wake(abi::Program program, std::uint32_t cpu) {
  std::atomic_thread_fence(std::memory_order_seq_cst);  // Earlier stores must be visible before the interrupt.
  call(abi::Call::wake, static_cast<std::uint64_t>(program), cpu);
}

// Cuts the text at `abi::text_bytes_max`.
inline std::uint64_t pass_text(abi::Call kind, std::string_view text, std::uint64_t detail) {
  return call(kind, processor::address_of(text.data()), text.substr(0, abi::text_bytes_max).size(), detail);
}
// False if a stuck serial port lost some of it.
inline bool write(std::string_view text, abi::Outlet outlet) {
  return pass_text(abi::Call::write, text, static_cast<std::uint64_t>(outlet)) == 0;
}
inline void write_line(std::string_view text) { write(text, abi::Outlet::serial_and_screen); }
[[noreturn]] inline void fail(std::string_view cause) {
  pass_text(abi::Call::fail, cause, 0);
  __builtin_trap();
}
[[noreturn]] inline void refuse(std::string_view cause) {
  pass_text(abi::Call::fail, cause, 1);
  __builtin_trap();
}
[[noreturn]] inline void sleep_forever() {
  for (;;) {
    sleep_until(never);
  }
}

// The function must not return.
template <typename Argument>
void start_thread(std::uint32_t cpu, void (*function)(Argument*), Argument* argument) {
  call(abi::Call::start_thread, cpu, reinterpret_cast<std::uintptr_t>(function), processor::address_of(argument));
}

}  // namespace kernel
}  // namespace ternmq::unikernel
