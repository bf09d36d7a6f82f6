// The workloads that only connect.
#include <fmt/core.h>

#include <stdexcept>

#include "loadgen/workloads.hpp"

namespace ternmq::load {
namespace {

using Seconds = std::chrono::duration<double>;

// Keeps a number of connection attempts under way, while `wants_more` holds.
class Dialler : Pinned {
 public:
  Dialler(Loop& loop, bool stays, std::function<bool(std::uint64_t dialled)> wants_more)
      : loop_(loop), stays_(stays), wants_more_(std::move(wants_more)) {}

  std::uint64_t run(std::uint32_t at_once) {
    for (std::uint32_t i = 0; i < at_once; ++i) {
      dial();
    }
    while (connected_ < dialled_) {
      if (const std::uint64_t before = connected_; !loop_.run_until([&] { return connected_ > before; }, setup_limit)) {
        throw std::runtime_error(fmt::format("the broker stopped answering after {} connections", connected_));
      }
    }
    return connected_;
  }

 private:
  // A client lives on in the loop for as long as it reads.
  void dial() {
    if (wants_more_(dialled_)) {
      const std::shared_ptr<Client> client = loop_.connect(fmt::format("c{}", dialled_++));
      client->on_connected = [this, &connected = *client] {
        ++connected_;
        if (!stays_) {
          connected.leave();
        }
        dial();
      };
    }
  }

  Loop& loop_;
  bool stays_;
  std::function<bool(std::uint64_t)> wants_more_;
  std::uint64_t dialled_ = 0;
  std::uint64_t connected_ = 0;
};

}  // namespace

ConnectionResult run_handshakes(Loop& loop, std::uint32_t at_once, double seconds, pid_t broker) {
  const Usage before = read_usage(broker);
  const auto end = std::chrono::steady_clock::now() + Seconds{seconds};
  Dialler dialler(loop, false,
                  [&](std::uint64_t dialled) { return dialled == 0 || std::chrono::steady_clock::now() < end; });
  const std::uint64_t connections = dialler.run(at_once);
  return {read_usage(broker) - before, connections};
}

ConnectionResult run_idle(Loop& loop, std::uint32_t count, double seconds, pid_t broker) {
  constexpr std::uint32_t at_once = 16;
  const Usage before = read_usage(broker);
  Dialler dialler(loop, true, [&](std::uint64_t dialled) { return dialled < count; });
  const std::uint64_t connections = dialler.run(at_once);
  const Usage connected = read_usage(broker);
  loop.run_until([] { return false; }, Seconds{seconds});
  return {connected - before, connections, read_usage(broker) - connected};
}

}  // namespace ternmq::load
