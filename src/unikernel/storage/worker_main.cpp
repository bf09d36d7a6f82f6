// The unikernel's database worker: SQLite with its own heap, which talks to the broker through the shared window.
#include "unikernel/storage/worker_handoff.hpp"

namespace ternmq::unikernel {
namespace {

void await_window() {
  while (window_owner().load() != abi::Program::worker) {
    kernel::sleep_until(never);
  }
}

class ToBroker final : public storage::BrokerLink {
 public:
  MutableBytes window() override { return shared_window(); }

  bool exchange() override {
    window_owner().store(abi::Program::broker);
    kernel::wake(abi::Program::broker, 0);
    await_window();
    return true;
  }
};

}  // namespace

void program_main() {
  ToBroker link;
  await_window();
  storage::run_worker(link);
  kernel::fail("its request loop ended");
}

}  // namespace ternmq::unikernel
