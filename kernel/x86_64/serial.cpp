#include "x86_64/serial.hpp"

#include <algorithm>

#include "arch.hpp"
#include "serial_port.hpp"
#include "unikernel/sys/processor.hpp"
#include "words.hpp"

namespace ternmq::kernel::arch {
namespace {

enum class Register : std::uint8_t { data, interrupts, fifo, format, modem, status, modem_status, scratch };

constexpr std::uint16_t first_port = 0x3F8;
constexpr std::ptrdiff_t fifo_bytes = 16;

bool is_present = false;

std::uint16_t port_of(Register name) { return first_port + static_cast<std::uint16_t>(name); }
std::uint8_t read(Register name) { return processor::read_port<std::uint8_t>(port_of(name)); }
void write(Register name, std::uint8_t value) { processor::write_port(port_of(name), value); }

}  // namespace

void set_up_serial() {
  write(Register::scratch, 0x5A);
  is_present = read(Register::scratch) == 0x5A;
  write(Register::format, 0x80);  // The first two registers now hold the divisor.
  write(Register::data, 1);
  write(Register::interrupts, 0);
  write(Register::format, 0x03);
  write(Register::interrupts, 0);
  write(Register::fifo, 0x07);
  write(Register::modem, 0x03);
}

bool write_serial(std::string_view text) {
  for (const char* next = text.data(); is_present && next != text.end();) {
    if (!await_serial_room([] { return has_bit(read(Register::status), 5); })) {
      return false;
    }
    std::ptrdiff_t count = std::min(text.end() - next, fifo_bytes);
    asm volatile("rep outsb" : "+S"(next), "+c"(count) : "d"(port_of(Register::data)) : "memory");
  }
  return true;
}

char read_serial() {
  return is_present && has_bit(read(Register::status), 0) ? static_cast<char>(read(Register::data)) : '\0';
}

}  // namespace ternmq::kernel::arch
