// Keys from a PS/2 keyboard in the US layout, and from the first serial port.
#include "arch.hpp"
#include "words.hpp"
#include "x86_64/serial.hpp"

namespace ternmq::kernel::arch {
namespace {

using namespace std::string_view_literals;

// Indexed by scan code. Modifier keys have a zero.
constexpr std::string_view letters = "\0?1234567890-=\b?qwertyuiop[]\r\0asdfghjkl;'`\0\\zxcvbnm,./\0*\0 \0"sv;

char read_keyboard() {
  const auto status = processor::read_port<std::uint8_t>(0x64);
  if (status == 0xFF || !has_bit(status, 0)) {  // A port that is not there reads as all ones.
    return '\0';
  }
  const auto code = processor::read_port<std::uint8_t>(0x60);
  const bool is_from_mouse = has_bit(status, 5);
  const bool is_release = has_bit(code, 7);
  if (is_from_mouse || is_release) {
    return '\0';
  }
  return code < letters.size() ? letters[code] : '?';
}

}  // namespace

char read_key() {
  const char letter = read_keyboard();
  return letter != '\0' ? letter : read_serial();
}

}  // namespace ternmq::kernel::arch
