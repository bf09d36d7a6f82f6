// The unikernel's database worker: SQLite with its own heap, which talks to the broker through the shared window.
#include "unikernel/storage/worker_handoff.hpp"

namespace ternmq::metal {
namespace {

void await_turn() {
  while (whose_turn().load() != abi::Program::worker) {
    nucleus::sleep_until(never);
  }
}

class ToBroker final : public storage::BrokerLink {
 public:
  MutableBytes window() override { return shared_window(); }

  bool exchange() override {
    whose_turn().store(abi::Program::broker);
    nucleus::wake(abi::Program::broker, 0);
    await_turn();
    return true;
  }
};

}  // namespace

void program_main() {
  ToBroker link;
  await_turn();
  storage::run_worker(link);
  nucleus::fail("its request loop ended");
}

}  // namespace ternmq::metal
