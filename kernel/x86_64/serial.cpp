#include "x86_64/serial.hpp"

#include <algorithm>

#include "arch.hpp"
#include "platform/baremetal/processor.hpp"
#include "x86_64/registers.hpp"

namespace ternmq::nucleus::arch {
namespace {

enum class Register : std::uint8_t { data, interrupts, fifo, format, modem, status, modem_status, scratch };

constexpr std::uint16_t first_port = 0x3F8;
constexpr std::ptrdiff_t fifo_bytes = 16;
// Each takes a microsecond or more, and a full FIFO leaves in 1.4 ms.
constexpr int polls_max = 2000;

bool is_present = false;
bool is_stuck = false;

std::uint16_t port_of(Register name) { return first_port + static_cast<std::uint16_t>(name); }
std::uint8_t read(Register name) { return processor::read_port<std::uint8_t>(port_of(name)); }
void write(Register name, std::uint8_t value) { processor::write_port(port_of(name), value); }

// A port that nobody reads on the host must not hold the broker up: it is waited for once, and then only tried.
bool await_empty_fifo() {
  for (int tries = is_stuck ? 1 : polls_max; tries > 0; --tries) {
    if (has_bit(read(Register::status), 5)) {
      return true;
    }
  }
  return false;
}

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

void write_serial(std::string_view text) {
  for (const char* next = text.data(); is_present && next != text.end();) {
    is_stuck = !await_empty_fifo();
    if (is_stuck) {
      return;
    }
    std::ptrdiff_t count = std::min(text.end() - next, fifo_bytes);
    asm volatile("rep outsb" : "+S"(next), "+c"(count) : "d"(port_of(Register::data)) : "memory");
  }
}

}  // namespace ternmq::nucleus::arch
