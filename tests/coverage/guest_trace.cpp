// In the coverage build, the unikernel writes the address of each block of code to a port, the first time that it runs.
#include <utility>

#include "unikernel/sys/kernel.hpp"

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" {

extern const char program_begin[];  // NOLINT(modernize-avoid-c-arrays): the linker defines it.

void __sanitizer_cov_trace_pc() {
  using namespace ternmq;
  constexpr std::uint16_t port = 0xE9;
  constexpr std::size_t call_bytes = 5;
  static std::array<bool, 2 * mib> was_seen;
  static std::atomic_flag is_writing;
  const std::uintptr_t place =
      processor::address_of(__builtin_return_address(0)) - processor::address_of(program_begin);
  if (!std::exchange(was_seen[place / call_bytes], true)) {
    unikernel::kernel::call(abi::Call::grant_ports, port, 1);
    while (is_writing.test_and_set()) {
    }
    for (unsigned shift = 0; shift < 32; shift += 8) {
      processor::write_port(port, static_cast<std::uint8_t>(place >> shift));
    }
    is_writing.clear();
  }
}
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)
