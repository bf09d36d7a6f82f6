// The workloads that only connect.
#include "loadgen/workloads.hpp"

namespace ternmq::load {
namespace {

using namespace std::chrono_literals;

// Devices that each have one connection at a time. Device `i` belongs to the thread of `crew.loop_of(i)`.
class Fleet : Pinned {
 public:
  Fleet(Crew& crew, std::size_t size, bool resumes) : crew_(crew), devices_(size), resumes_(resumes) {}

  // Connects the devices below `end`, a few at a time.
  void gather(std::size_t end, std::string_view phase) {
    const std::size_t first = std::exchange(gathered_, end);
    connected_ = 0;
    crew_.for_clients(end, [&](std::size_t i) {
      if (i >= first) {
        make_client(i, fmt::format("d{}", i), [] {}).connect();
      }
    });
    crew_.await_count(end - first, phase, progress());
  }

  // Each device connects with a new client id, disconnects and connects again, until the time is up.
  void churn(Seconds time, std::string_view phase) {
    dialled_ = connected_ = resumed_ = 0;
    is_churning_ = true;
    crew_.for_clients(devices_.size(), [&](std::size_t i) { visit(i); });
    crew_.pass(time, phase, progress());
    is_churning_ = false;
    crew_.on_each([](std::size_t /*loop*/) {});  // No connection attempt starts after this.
    crew_.await_count(dialled_, phase, progress());
  }

  void storm() {
    const std::uint64_t goal = connected_ + devices_.size();
    crew_.for_clients(devices_.size(), [&](std::size_t i) { devices_[i].client->vanish(); });
    const Clock::time_point start = Clock::now();
    crew_.for_clients(devices_.size(), [&](std::size_t i) { come_back(i, start); });
    crew_.await_count(goal, "reconnecting", progress());
  }

  void leave() {
    crew_.for_clients(devices_.size(), [&](std::size_t i) { devices_[i].client->leave(); });
  }

  void forget_figures() {
    crew_.take_latencies();
    connected_ = resumed_ = 0;
  }

  Result result(const Usage& usage) {
    return {.usage = usage,
            .latencies = crew_.take_latencies(),
            .broker_resident_bytes = resident_bytes(crew_.target.process),
            .connections = connected_,
            .resumed = resumed_};
  }

  [[nodiscard]] Progress progress() const {
    return {"connections", [this] { return connected_.load(); }};
  }
  [[nodiscard]] std::uint64_t retries() const { return retries_; }

 private:
  struct Device {
    std::shared_ptr<Client> client;
    Ticket ticket;
    std::optional<Clock::time_point> offline_since;
  };

  Client& make_client(std::size_t i, const std::string& name, std::function<void()> then) {
    Device& device = devices_[i];
    Loop& loop = crew_.loop_of(i);
    device.client = loop.make_client(name);
    device.client->on_connected = [this, &device, &loop, then = std::move(then)] {
      const Client& client = *device.client;
      loop.latencies.add(client.read_at - device.offline_since.value_or(client.dialled_at));
      device.ticket = resumes_ ? client.ticket() : nullptr;
      resumed_ += client.was_resumed() ? 1 : 0;
      ++connected_;
      then();
    };
    return *device.client;
  }

  void visit(std::size_t i) {
    ++dialled_;
    make_client(i, fmt::format("v{}", visits_++), [this, i] {
      devices_[i].client->leave();
      if (is_churning_) {
        visit(i);
      }
    }).connect_now(devices_[i].ticket);
  }

  void come_back(std::size_t i, Clock::time_point offline_since) {
    constexpr auto retry_delay = 100ms;
    devices_[i].offline_since = offline_since;
    Client& client = make_client(i, fmt::format("d{}", i), [] {});
    client.on_turned_away = [=, this] {
      ++retries_;
      crew_.loop_of(i).call_at(Clock::now() + retry_delay, [=, this] { come_back(i, offline_since); });
    };
    client.connect_now(devices_[i].ticket);
  }

  Crew& crew_;
  std::vector<Device> devices_;
  bool resumes_;
  std::size_t gathered_ = 0;
  std::atomic<bool> is_churning_ = false;
  std::atomic<std::uint64_t> visits_ = 0;
  std::atomic<std::uint64_t> dialled_ = 0;
  std::atomic<std::uint64_t> connected_ = 0;
  std::atomic<std::uint64_t> resumed_ = 0;
  std::atomic<std::uint64_t> retries_ = 0;
};

}  // namespace

Result run_handshakes(Crew& crew, const Plan& plan) {
  Fleet fleet(crew, plan.connections, plan.resumes);
  const Crew::Shift shift(crew);
  if (plan.resumes || plan.warm_up_s > 0) {
    fleet.churn(Seconds{plan.warm_up_s}, "warming up");
    fleet.forget_figures();
  }
  const Meter meter(crew);
  fleet.churn(Seconds{plan.seconds}, "measuring");
  return fleet.result(meter.read());
}

Result run_storm(Crew& crew, const Plan& plan) {
  Fleet fleet(crew, plan.connections, plan.resumes);
  const Crew::Shift shift(crew);
  fleet.gather(plan.connections, "setting up");
  fleet.forget_figures();
  const Meter meter(crew);
  do {
    fleet.storm();
  } while (meter.read().seconds < plan.seconds);
  Result result = fleet.result(meter.read());
  result.retries = fleet.retries();
  fleet.leave();
  return result;
}

Result run_idle(Crew& crew, const Plan& plan) {
  const std::size_t size = std::size_t{plan.warm_up_connections} + plan.connections;
  Fleet fleet(crew, size, false);
  const Crew::Shift shift(crew);
  fleet.gather(plan.warm_up_connections, "warming up");
  fleet.forget_figures();
  const std::optional<std::int64_t> resident_before = resident_bytes(crew.target.process);
  const Meter connecting(crew);
  fleet.gather(size, "connecting");
  const Usage usage = connecting.read();

  const Meter idling(crew);
  crew.pass(Seconds{plan.seconds}, "idle", fleet.progress());
  const Usage while_idle = idling.read();
  Result result = fleet.result(usage);
  result.while_idle = while_idle;
  if (resident_before) {
    result.broker_growth_bytes = *result.broker_resident_bytes - *resident_before;
  }
  fleet.leave();
  return result;
}

}  // namespace ternmq::load
