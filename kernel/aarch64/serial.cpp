// The console's port, a PL011 or a 16550, at the speed that the firmware left it with.
#include "aarch64/board.hpp"
#include "arch.hpp"
#include "serial_port.hpp"
#include "words.hpp"

namespace ternmq::kernel::arch {
namespace {

constexpr std::size_t pl011_flags = 0x18;
constexpr std::size_t status_16550 = 5;

const SerialPort& port = board.serial;

bool has_wide_registers() { return port.is_pl011 || port.stride >= 4; }

std::uint32_t read(std::size_t offset) {
  return has_wide_registers() ? device_word(port.address + offset) : device_word<std::uint8_t>(port.address + offset);
}

bool has_room() {
  return port.is_pl011 ? !has_bit(read(pl011_flags), 5) : has_bit(read(status_16550 * port.stride), 5);
}
bool has_input() {
  return port.is_pl011 ? !has_bit(read(pl011_flags), 4) : has_bit(read(status_16550 * port.stride), 0);
}

}  // namespace

bool write_serial(std::string_view text) {
  for (const char letter : text) {
    if (port.address == 0 || !await_serial_room(has_room)) {
      return port.address == 0;
    }
    if (has_wide_registers()) {
      device_word(port.address) = static_cast<std::uint8_t>(letter);
    } else {
      device_word<char>(port.address) = letter;
    }
  }
  return true;
}

char read_key() { return port.address != 0 && has_input() ? static_cast<char>(read(0)) : '\0'; }

}  // namespace ternmq::kernel::arch
