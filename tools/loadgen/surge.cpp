// New clients that arrive on a schedule, however the broker is doing.
#include "loadgen/workloads.hpp"

namespace ternmq::load {
namespace {

using namespace std::chrono_literals;

// A device that has no CONNACK by then gives up.
constexpr auto surge_connack_timeout = 2s;

class Surge : Pinned {
 public:
  Surge(WorkerPool& workers, double rate) : workers_(workers), gap_(static_cast<double>(workers.size()) / rate) {}

  void start() {
    const Clock::time_point now = Clock::now();
    workers_.on_each([&](std::size_t loop) { arrive(loop, now); });
  }

  void stop() {
    is_on_ = false;
    workers_.on_each([](std::size_t /*loop*/) {});
  }

  std::atomic<std::uint64_t> attempts = 0;
  std::atomic<std::uint64_t> connections = 0;

 private:
  void arrive(std::size_t index, Clock::time_point due) {
    if (!is_on_) {
      return;
    }
    Loop& loop = workers_.loop_of(index);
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
      it.disconnect();
    };
    client->on_connect_failed = [] {};
    client->connect_now(nullptr);
    loop.call_at(Clock::now() + surge_connack_timeout, [waiting = std::weak_ptr(client)] {
      if (const std::shared_ptr<Client> late = waiting.lock()) {
        late->reset_connection();
      }
    });
  }

  WorkerPool& workers_;
  Seconds gap_;
  std::atomic<bool> is_on_ = true;
};

}  // namespace

Result run_surge(WorkerPool& workers, const Plan& plan) {
  Surge surge(workers, plan.rate);
  const WorkerPool::RunScope run_scope(workers);
  const Progress progress{"attempts", [&] { return surge.attempts.load(); }};
  surge.start();
  workers.run_for(Seconds{plan.warm_up_s}, "warming up", progress);
  workers.take_latencies();
  const std::uint64_t attempts_before = surge.attempts;
  const std::uint64_t connections_before = surge.connections;
  const UsageMeter meter(workers);
  workers.run_for(Seconds{plan.seconds}, "measuring", progress);
  Result result{.usage = meter.read(),
                .broker_resident_bytes = resident_bytes(workers.target.process),
                .connections = surge.connections - connections_before,
                .attempts = surge.attempts - attempts_before};
  surge.stop();
  result.latencies = workers.take_latencies();
  return result;
}

}  // namespace ternmq::load
