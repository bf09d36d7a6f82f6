#include "unikernel/diagnosis/diagnosis.hpp"

#include "unikernel/diagnosis/checks.hpp"
#include "unikernel/sys/keyboard.hpp"

namespace ternmq::unikernel {
namespace {

std::string read_line() {
  std::string line;
  for (char key = keyboard::await_key(); key != '\r' && key != '\n'; key = keyboard::await_key()) {
    if (key == '\b' || key == '\x7F') {
      line.resize(line.size() - (line.empty() ? 0 : 1));
    } else if (line.size() < 80) {
      line += key;
    }
  }
  return line;
}

}  // namespace

void diagnose(const Hardware& hardware, std::string_view entropy, Disks& disks) {
  using namespace diagnosis;
  Report report;
  report.json["ternmq_diagnosis"] = 1;
  report.json["version"] = TERNMQ_VERSION;
  check_cpu(report);
  check_memory(report);
  check_pci(hardware, report);
  check_entropy(entropy, report);
  check_clock(report);
  check_cryptography(!entropy.empty(), report);
  check_cards(hardware, report);
  const std::vector<SpareRoom> rooms = check_disks(hardware, disks, report);
  report.conclude();
  send(report.json);
  if (!rooms.empty()) {
    keyboard::prompt("No disk was changed. To time writes in unallocated space, type WIPE and Enter.");
    // What is typed does not show, and the keyboard's layout may not be the user's.
    for (std::string line = read_line(); line != "wipe"; line = read_line()) {
      kernel::write_line(fmt::format("That was {} and not WIPE, so nothing is written.", quote(line)));
    }
    time_writes(rooms);
  }
  kernel::write_line("The diagnosis has ended. The machine can be switched off.");
  kernel::sleep_forever();
}

}  // namespace ternmq::unikernel
