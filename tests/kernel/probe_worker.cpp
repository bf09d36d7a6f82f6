// Stands in the worker's place: it never yields, and tries what a worker may not do.
#include "kernel/probe.hpp"

namespace ternmq::unikernel {

void program_main() {
  using namespace probe;
  if (is_trial("worker-reads-broker")) {
    while (window().brokers_secret == 0) {
      processor::relax();
    }
    kernel::write_line(
        {processor::at_address<char>(window().brokers_secret)[0] == 's' ? "the secret leaked" : "wrong"});
  } else if (is_trial("worker-prints-broker")) {
    while (window().brokers_secret == 0) {
      processor::relax();
    }
    kernel::write_line({processor::at_address<char>(window().brokers_secret), 6});
  } else if (is_trial("worker-uses-port")) {
    while (window().brokers_secret == 0) {
      processor::relax();
    }
    processor::read_port<std::uint32_t>(0xCFC);
  } else if (is_trial("worker-maps-device")) {
    kernel::call(abi::Call::map_device, 0xFEE0'0000, abi::page_bytes);
  } else if (is_trial("worker-gives-up")) {
    kernel::refuse("the worker gave up");
  } else if (is_trial("worker-hangs")) {
    static std::atomic<int> lives = 0;
    window().worker_rounds += ++lives == 1 ? 1 : 0;
    while (lives != 0) {
    }
  } else if (is_trial("preemption")) {
    while (registers_survive(0x5555'5555'0000'0000 + ++window().worker_rounds)) {
    }
    kernel::fail("the worker's registers changed");
  }
  sleep_forever();
}

}  // namespace ternmq::unikernel
