// Runs publishers and subscribers through set-up, warm-up and the measured phase.
#include <cmath>

#include "loadgen/schedule.hpp"
#include "loadgen/slow_subscriber.hpp"
#include "loadgen/subscriber.hpp"
#include "loadgen/workloads.hpp"

namespace ternmq::load {
namespace {

class Flows : Pinned {
 public:
  Flows(WorkerPool& workers, const Plan& plan)
      : workers_(workers),
        context_{plan, workers.target.version, Layout(plan.shape, workers.target.run_name),
                 Payloads(plan.payload_bytes),
                 plan.has_properties ? make_sample_properties() : std::vector<std::uint8_t>{}} {
    for (std::size_t i = 0; i < workers.size(); ++i) {
      schedules_.emplace_back(workers.loop_of(i));
    }
    for (std::uint32_t i = 0; i < plan.shape.publishers; ++i) {
      schedules_[i % workers.size()].add(publishers_.emplace_back(context_, workers.loop_of(i), i));
      clients_.push_back(publishers_.back().client.get());
    }
    for (std::uint32_t i = 0; i < workers.size(); ++i) {
      schedules_[i].place(plan.is_scattered ? std::optional{i} : std::nullopt);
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

  Result run_phase(std::string_view name, Seconds time, double rate) {
    const Tally before = tally();
    const Progress progress{"delivered", [&] { return tally().delivered - before.delivered; }};
    const UsageMeter meter(workers_);
    start(time, rate);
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
  void start(Seconds time, double rate) {
    const Plan& plan = context_.plan;
    if (rate == 0) {
      workers_.for_clients(publishers_.size(), [&](std::size_t i) {
        publishers_[i].begin({});
        publishers_[i].allow(UINT64_MAX / 2);
      });
      return;
    }
    const SendTimes slots{Clock::now(), Seconds{1 / rate}};
    const Clock::time_point end = slots.first + std::chrono::ceil<Clock::duration>(time);
    workers_.on_each(
        [&](std::size_t i) { schedules_[i].begin({slots.due(i), slots.period * plan.shape.publishers}, end); });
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

// Doubles or halves the rate until it has one that keeps the limit and one that does not, then narrows the gap between
// them to 5 %. Returns the phase at the highest rate that kept the limit, or the first with a fault. If no rate kept
// it, the result has no messages.
Result find_highest_rate(Flows& flows, const Plan& plan) {
  constexpr double gap_max = 1.05;
  constexpr double range = 1024;
  constexpr int tries_max = 3;  // One stall of the machine would otherwise cap the whole search.
  int failed_tries = 0;
  Result best{.usage = {.seconds = plan.seconds}, .messages = Tally{}};
  double kept = 0;
  double missed = 0;
  for (double rate = plan.rate; rate >= plan.rate / range && rate <= plan.rate * range;) {
    Result phase = flows.run_phase(fmt::format("trying {:.0f} a second", rate), Seconds{plan.seconds}, rate);
    if (!phase.messages->is_clean()) {
      return phase;
    }
    if (phase.latencies.empty()) {
      break;
    }
    if (phase.unsent <= phase.messages->published / 100 &&
        phase.latencies.quantile(0.99) < Seconds{plan.p99_limit_ms / 1000}) {
      kept = rate;
      best = std::move(phase);
    } else if (++failed_tries < tries_max) {
      continue;
    } else {
      missed = rate;
    }
    failed_tries = 0;
    if (missed != 0 && missed <= kept * gap_max) {
      break;
    }
    if (kept != 0 && missed != 0) {
      rate = std::sqrt(kept * missed);
    } else {
      rate = kept != 0 ? 2 * kept : missed / 2;
    }
  }
  return best;
}

}  // namespace

Result run_flows(WorkerPool& workers, const Plan& plan) {
  Flows flows(workers, plan);
  const WorkerPool::RunScope run_scope(workers);
  flows.set_up();
  Result result = plan.warm_up_s > 0 ? flows.run_phase("warming up", Seconds{plan.warm_up_s}, plan.rate) : Result{};
  if (!result.messages || result.messages->is_clean()) {
    flows.start_lagging(Seconds{plan.seconds});
    result = plan.p99_limit_ms > 0 ? find_highest_rate(flows, plan)
                                   : flows.run_phase("measuring", Seconds{plan.seconds}, plan.rate);
  }
  result.broker_resident_bytes = resident_bytes(workers.target.process);
  flows.disconnect();
  return result;
}

}  // namespace ternmq::load
