#include "x86_64/serial.hpp"

#include "arch.hpp"
#include "platform/baremetal/processor.hpp"
#include "x86_64/registers.hpp"

namespace ternmq::nucleus::arch {
namespace {

enum class Register : std::uint8_t { data, interrupts, fifo, format, modem, status, modem_status, scratch };

constexpr std::uint16_t first_port = 0x3F8;
constexpr int fifo_bytes = 16;

bool is_present = false;
bool is_stuck = false;
int room = 0;

std::uint16_t port_of(Register name) { return first_port + static_cast<std::uint16_t>(name); }
std::uint8_t read(Register name) { return processor::read_port<std::uint8_t>(port_of(name)); }
void write(Register name, std::uint8_t value) { processor::write_port(port_of(name), value); }

// A port that nobody reads on the host must not hold the broker up: it is waited for once, and then only tried.
bool await_room() {
  for (int tries = is_stuck ? 1 : 20'000; room == 0 && tries > 0; --tries) {
    room = has_bit(read(Register::status), 5) ? fifo_bytes : 0;
  }
  is_stuck = room == 0;
  return !is_stuck;
}

bool put(char letter) {
  if (room == 0 && !await_room()) {
    return false;
  }
  --room;
  write(Register::data, static_cast<std::uint8_t>(letter));
  return true;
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
  for (const char letter : text) {
    if (!is_present || (letter == '\n' && !put('\r')) || !put(letter)) {
      return;
    }
  }
}

}  // namespace ternmq::nucleus::arch
