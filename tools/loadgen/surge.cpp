// New clients that arrive on a schedule, however the broker is doing.
#include "loadgen/workloads.hpp"

namespace ternmq::load {
namespace {

using namespace std::chrono_literals;

// A device that has no CONNACK by then gives up.
constexpr auto surge_patience = 2s;

class Surge : Pinned {
 public:
  Surge(Crew& crew, double rate) : crew_(crew), gap_(static_cast<double>(crew.size()) / rate) {}

  void start() {
    const Clock::time_point now = Clock::now();
    crew_.on_each([&](std::size_t loop) { arrive(loop, now); });
  }

  void stop() {
    is_on_ = false;
    crew_.on_each([](std::size_t /*loop*/) {});
  }

  std::atomic<std::uint64_t> attempts = 0;
  std::atomic<std::uint64_t> connections = 0;

 private:
  void arrive(std::size_t index, Clock::time_point due) {
    if (!is_on_) {
      return;
    }
    Loop& loop = crew_.loop_of(index);
    // If the generator falls behind, it skips the missed attempts, and `attempts` shows that.
    const Clock::time_point now = Clock::now();
    for (due = std::max(due, now - 10ms); due <= now; due += std::chrono::ceil<Clock::duration>(gap_)) {
      dial(loop);
    }
    loop.call_at(due, [=, this] { arrive(index, due); });
  }

  void dial(Loop& loop) {
    const std::shared_ptr<Client> client = loop.make_client(fmt::format("s{}", attempts++));
    client->on_connected = [this, &loop, &it = *client] {
      loop.latencies.add(it.read_at - it.dialled_at);
      ++connections;
      it.leave();
    };
    client->on_turned_away = [] {};
    client->connect_now(nullptr);
    loop.call_at(Clock::now() + surge_patience, [waiting = std::weak_ptr(client)] {
      if (const std::shared_ptr<Client> late = waiting.lock()) {
        late->vanish();
      }
    });
  }

  Crew& crew_;
  Seconds gap_;
  std::atomic<bool> is_on_ = true;
};

}  // namespace

Result run_surge(Crew& crew, const Plan& plan) {
  Surge surge(crew, plan.rate);
  const Crew::Shift shift(crew);
  const Progress progress{"attempts", [&] { return surge.attempts.load(); }};
  surge.start();
  crew.pass(Seconds{plan.warm_up_s}, "warming up", progress);
  crew.take_latencies();
  const std::uint64_t attempts_before = surge.attempts;
  const std::uint64_t connections_before = surge.connections;
  const Meter meter(crew);
  crew.pass(Seconds{plan.seconds}, "measuring", progress);
  Result result{.usage = meter.read(),
                .broker_resident_bytes = resident_bytes(crew.target.process),
                .connections = surge.connections - connections_before,
                .attempts = surge.attempts - attempts_before};
  surge.stop();
  result.latencies = crew.take_latencies();
  return result;
}

}  // namespace ternmq::load
