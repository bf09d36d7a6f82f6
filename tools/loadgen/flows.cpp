// Runs publishers and subscribers through set-up, warm-up and the measured phase.
#include "loadgen/slow_subscriber.hpp"
#include "loadgen/subscriber.hpp"
#include "loadgen/workloads.hpp"

namespace ternmq::load {
namespace {

// The fixed schedule of one loop. Its slots go to that loop's publishers in turn.
class Schedule : Pinned {
 public:
  explicit Schedule(Loop& loop) : loop_(loop) {}

  void add(Publisher& publisher) { publishers_.push_back(&publisher); }

  // Each publisher gets a slot in every `period`, from `first` until `end`.
  void begin(Clock::time_point first, Seconds period, Clock::time_point end) {
    if (publishers_.empty()) {
      return;
    }
    slots_ = {first, period / static_cast<double>(publishers_.size())};
    end_ = end;
    given_ = 0;
    for (std::size_t i = 0; i < publishers_.size(); ++i) {
      publishers_[i]->begin({slots_.due(i), period});
    }
    tick(++phase_);
  }

  void finish() {
    if (!publishers_.empty()) {
      give_slots();
    }
    ++phase_;
  }

 private:
  void give_slots() {
    const Seconds elapsed = std::min(Clock::now(), end_ - Clock::duration{1}) - slots_.first;
    const std::uint64_t due = elapsed.count() < 0 ? 0 : static_cast<std::uint64_t>(elapsed / slots_.period) + 1;
    const std::size_t count = publishers_.size();
    for (std::uint64_t slot = std::max(given_, due - std::min(due, count)); slot < due; ++slot) {
      publishers_[slot % count]->allow(slot / count + 1);
    }
    given_ = due;
  }

  void tick(std::uint32_t phase) {
    if (phase != phase_) {
      return;
    }
    give_slots();
    if (slots_.due(given_) < end_) {
      loop_.call_at(slots_.due(given_), [this, phase] { tick(phase); });
    }
  }

  Loop& loop_;
  std::vector<Publisher*> publishers_;
  SendTimes slots_;
  Clock::time_point end_;
  std::uint64_t given_ = 0;
  std::uint32_t phase_ = 0;  // Lets `tick` ignore timers left over from the warm-up.
};

class Flows : Pinned {
 public:
  Flows(WorkerPool& workers, const Plan& plan)
      : workers_(workers),
        context_{plan, workers.target.version, Layout(plan.shape, workers.target.run_name),
                 Payloads(plan.payload_bytes)} {
    for (std::size_t i = 0; i < workers.size(); ++i) {
      schedules_.emplace_back(workers.loop_of(i));
    }
    for (std::uint32_t i = 0; i < plan.shape.publishers; ++i) {
      schedules_[i % workers.size()].add(publishers_.emplace_back(context_, workers.loop_of(i), i));
      clients_.push_back(publishers_.back().client.get());
    }
    for (std::uint32_t i = 0; i < context_.layout.subscribers(); ++i) {
      clients_.push_back(
          subscribers_.emplace_back(context_, workers.loop_of(clients_.size()), publishers_, i).client.get());
    }
    for (std::uint32_t i = 0; i < plan.stuck + plan.slow; ++i) {
      clients_.push_back(slow_subscribers_.emplace_back(context_, workers.loop_of(clients_.size()), i).client.get());
    }
  }

  void set_up() {
    workers_.for_clients(clients_.size(), [&](std::size_t i) { clients_[i]->connect(); });
    workers_.await_count(clients_.size() + context_.layout.subscriptions() + slow_subscribers_.size(), "setting up",
                         {"connections and subscriptions", [&] { return context_.ready.load(); }});
  }

  Result run_phase(std::string_view name, Seconds time) {
    const Tally before = tally();
    const Progress progress{"delivered", [&] { return tally().delivered - before.delivered; }};
    const UsageMeter meter(workers_);
    start(time);
    workers_.run_for(time, name, progress);
    const std::uint64_t unsent = stop();
    const auto settled = [&] { return UINT64_MAX - tally().outstanding(); };
    workers_.await([&] { return settled() == UINT64_MAX; }, drain_timeout, "draining",
                   {"settled", [&, first = settled()] { return settled() - first; }});

    Result result{.usage = meter.read(), .latencies = workers_.take_latencies(), .messages = tally()};
    result.messages->published -= before.published;
    result.messages->delivered -= before.delivered;
    result.unsent = context_.plan.rate > 0 ? std::optional{unsent} : std::nullopt;
    return result;
  }

  // The stuck subscribers stop reading one by one, evenly spread over the first two thirds of `time`.
  void start_lagging(Seconds time) {
    const Plan& plan = context_.plan;
    const std::size_t first = clients_.size() - slow_subscribers_.size();
    workers_.for_clients(clients_.size(), [&, now = Clock::now()](std::size_t i) {
      if (i >= first + plan.stuck && plan.rate > 0) {
        slow_subscribers_[i - first].read_each_in(Seconds{10 / plan.rate});
      } else if (i >= first && i < first + plan.stuck) {
        const Seconds after = time * static_cast<double>(i - first) / (1.5 * plan.stuck);
        slow_subscribers_[i - first].stop_reading_at(now + std::chrono::ceil<Clock::duration>(after));
      }
    });
  }

  void disconnect() {
    workers_.for_clients(clients_.size(), [&](std::size_t i) {
      clients_[i]->may_be_closed ? clients_[i]->reset_connection() : clients_[i]->disconnect();
    });
  }

 private:
  void start(Seconds time) {
    const Plan& plan = context_.plan;
    if (plan.rate == 0) {
      workers_.for_clients(publishers_.size(), [&](std::size_t i) {
        publishers_[i].begin({});
        publishers_[i].allow(UINT64_MAX / 2);
      });
      return;
    }
    const SendTimes slots{Clock::now(), Seconds{1 / plan.rate}};
    const Clock::time_point end = slots.first + std::chrono::ceil<Clock::duration>(time);
    workers_.on_each(
        [&](std::size_t i) { schedules_[i].begin(slots.due(i), slots.period * plan.shape.publishers, end); });
  }

  std::uint64_t stop() {
    if (context_.plan.rate > 0) {
      workers_.on_each([&](std::size_t i) { schedules_[i].finish(); });
    }
    std::atomic<std::uint64_t> unsent = 0;
    workers_.for_clients(publishers_.size(), [&](std::size_t i) { unsent += publishers_[i].stop(); });
    return unsent;
  }

  Tally tally() {
    Tally sum{.corrupted = context_.corrupted};
    for (Publisher& publisher : publishers_) {
      publisher.add_to(sum);
    }
    return sum;
  }

  WorkerPool& workers_;
  FlowContext context_;
  std::deque<Schedule> schedules_;
  std::deque<Publisher> publishers_;
  std::deque<Subscriber> subscribers_;
  std::deque<SlowSubscriber> slow_subscribers_;
  std::vector<Client*> clients_;
};

}  // namespace

Result run_flows(WorkerPool& workers, const Plan& plan) {
  Flows flows(workers, plan);
  const WorkerPool::RunScope run_scope(workers);
  flows.set_up();
  Result result = plan.warm_up_s > 0 ? flows.run_phase("warming up", Seconds{plan.warm_up_s}) : Result{};
  if (!result.messages || result.messages->is_clean()) {
    flows.start_lagging(Seconds{plan.seconds});
    result = flows.run_phase("measuring", Seconds{plan.seconds});
  }
  result.broker_resident_bytes = resident_bytes(workers.target.process);
  flows.disconnect();
  return result;
}

}  // namespace ternmq::load
