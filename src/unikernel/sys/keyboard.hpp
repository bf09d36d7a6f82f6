// What the user types, on the serial port or a PS/2 keyboard.
#pragma once
#include "base/text.hpp"
#include "unikernel/sys/kernel.hpp"

namespace ternmq::unikernel::keyboard {

// Discards pending input, so that only keys typed after the question count.
inline void prompt(std::string_view question) {
  for (int count = 0; count < 64; ++count) {
    kernel::call(abi::Call::read_key);
  }
  kernel::write_line(question);
}

// Letters are returned in lower case.
inline char await_key() {
  for (;;) {
    if (const auto key = static_cast<char>(kernel::call(abi::Call::read_key)); key != '\0') {
      return to_lower(key);
    }
    kernel::sleep_until(kernel::run_time() + std::chrono::milliseconds{10});
  }
}

}  // namespace ternmq::unikernel::keyboard
