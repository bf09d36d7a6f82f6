// Single keys from a PC's PS/2 keyboard and its first serial port, by polling.
#pragma once
#include <optional>

#include "platform/baremetal/nucleus.hpp"

namespace ternmq::metal {

class Keyboard {
 public:
  // Forgets what was typed before.
  Keyboard() {
    for (const std::uint16_t port : {keyboard_data, keyboard_status, serial_data, serial_status}) {
      nucleus::call(abi::Call::grant_ports, port, 1);
    }
    for (int count = 0; count < 64; ++count) {
      std::ignore = poll();
    }
  }

  // A digit from 1 to 9, 'e', or '?' for any other: those keys are in the same place in the common layouts.
  [[nodiscard]] std::optional<char>
  poll() {  // NOLINT(readability-convert-member-functions-to-static): it needs the ports.
    constexpr std::uint8_t is_from_mouse = 0x20;
    if (const std::uint8_t status = read(keyboard_status); has_input(status)) {
      const std::uint8_t code = read(keyboard_data);
      const bool is_modifier = code == 0x2A || code == 0x36 || code == 0x3A || code == 0x1D || code == 0x38;
      if ((status & is_from_mouse) == 0 && code < 0x80 && !is_modifier) {
        const char other = code == 0x12 ? 'e' : '?';
        return code >= 0x02 && code <= 0x0A ? static_cast<char>('1' + code - 0x02) : other;
      }
    }
    if (has_input(read(serial_status))) {
      const auto letter = static_cast<char>(read(serial_data));
      return letter == 'E' ? 'e' : letter;
    }
    return std::nullopt;
  }

 private:
  static constexpr std::uint16_t keyboard_data = 0x60;
  static constexpr std::uint16_t keyboard_status = 0x64;
  static constexpr std::uint16_t serial_data = 0x3F8;
  static constexpr std::uint16_t serial_status = 0x3FD;

  static std::uint8_t read(std::uint16_t port) { return processor::read_port<std::uint8_t>(port); }
  // A port that is not there reads as all ones.
  static bool has_input(std::uint8_t status) { return status != 0xFF && (status & 1) != 0; }
};

}  // namespace ternmq::metal
