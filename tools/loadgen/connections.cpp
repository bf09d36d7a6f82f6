// The workloads that only connect.
#include "loadgen/workloads.hpp"

namespace ternmq::load {
namespace {

using namespace std::chrono_literals;

// Devices that each have one connection at a time. Device `i` belongs to the thread of `workers.loop_of(i)`.
class Fleet : Pinned {
 public:
  Fleet(WorkerPool& workers, std::size_t size, const Plan& plan)
      : workers_(workers), plan_(plan), layout_(plan.shape, workers.target.run_name), devices_(size) {}

  // Connects the devices below `end`, a few at a time.
  void connect_up_to(std::size_t end, std::string_view phase) {
    const std::size_t first = std::exchange(gathered_, end);
    connected_ = 0;
    workers_.for_clients(end, [&](std::size_t i) {
      if (i >= first) {
        make_client(i, fmt::format("d{}", i), [this, i] { subscribe_if_planned(i); }).connect();
      }
    });
    workers_.await_count(end - first, phase, progress());
    workers_.await_count(plan_.subscribes ? end : 0, phase, {"subscriptions", [this] { return subscribed_.load(); }});
  }

  // Each device connects with a new client id, disconnects and connects again, until the time is up.
  void churn(Seconds time, std::string_view phase) {
    dialled_ = connected_ = resumed_ = 0;
    is_churning_ = true;
    workers_.for_clients(devices_.size(), [&](std::size_t i) { connect_and_disconnect(i); });
    workers_.run_for(time, phase, progress());
    is_churning_ = false;
    workers_.on_each([](std::size_t /*loop*/) {});  // No connection attempt starts after this.
    workers_.await_count(dialled_, phase, progress());
  }

  void storm() {
    const std::uint64_t goal = connected_ + devices_.size();
    workers_.for_clients(devices_.size(), [&](std::size_t i) { devices_[i].client->reset_connection(); });
    const Clock::time_point start = Clock::now();
    workers_.for_clients(devices_.size(), [&](std::size_t i) { reconnect(i, start); });
    workers_.await_count(goal, "reconnecting", progress());
  }

  void disconnect() {
    workers_.for_clients(devices_.size(), [&](std::size_t i) { devices_[i].client->disconnect(); });
  }

  void reset_counters() {
    workers_.take_latencies();
    connected_ = resumed_ = 0;
  }

  Result result(const Usage& usage) {
    return {.usage = usage,
            .latencies = workers_.take_latencies(),
            .broker_resident_bytes = resident_bytes(workers_.target.process),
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
    Loop& loop = workers_.loop_of(i);
    device.client = loop.make_client(name);
    device.client->on_connected = [this, &device, &loop, then = std::move(then)] {
      const Client& client = *device.client;
      loop.latencies.add(client.read_at - device.offline_since.value_or(client.dialled_at));
      device.ticket = plan_.resumes ? client.ticket() : nullptr;
      resumed_ += client.was_resumed() ? 1 : 0;
      ++connected_;
      then();
    };
    return *device.client;
  }

  void subscribe_if_planned(std::size_t i) {
    if (!plan_.subscribes) {
      return;
    }
    const mqtt::Version version = workers_.target.version;
    const std::array filters{layout_.filter(i)};
    write_subscribe(devices_[i].client->output(), version, filters, mqtt::Qos::at_least_once);
    devices_[i].client->on_packet = [=, this](const mqtt::Frame& frame) {
      read_suback(frame, version, filters, mqtt::Qos::at_least_once);
      ++subscribed_;
    };
  }

  void connect_and_disconnect(std::size_t i) {
    ++dialled_;
    make_client(i, fmt::format("v{}", next_client_number_++), [this, i] {
      devices_[i].client->disconnect();
      if (is_churning_) {
        connect_and_disconnect(i);
      }
    }).connect_now(devices_[i].ticket);
  }

  void reconnect(std::size_t i, Clock::time_point offline_since) {
    constexpr auto retry_delay = 100ms;
    devices_[i].offline_since = offline_since;
    Client& client = make_client(i, fmt::format("d{}", i), [] {});
    client.on_connect_failed = [=, this] {
      ++retries_;
      workers_.loop_of(i).call_at(Clock::now() + retry_delay, [=, this] { reconnect(i, offline_since); });
    };
    client.connect_now(devices_[i].ticket);
  }

  WorkerPool& workers_;
  const Plan& plan_;
  Layout layout_;
  std::vector<Device> devices_;
  std::size_t gathered_ = 0;
  std::atomic<bool> is_churning_ = false;
  std::atomic<std::uint64_t> next_client_number_ = 0;
  std::atomic<std::uint64_t> dialled_ = 0;
  std::atomic<std::uint64_t> connected_ = 0;
  std::atomic<std::uint64_t> resumed_ = 0;
  std::atomic<std::uint64_t> subscribed_ = 0;
  std::atomic<std::uint64_t> retries_ = 0;
};

}  // namespace

Result run_handshakes(WorkerPool& workers, const Plan& plan) {
  Fleet fleet(workers, plan.connections, plan);
  const WorkerPool::RunScope run_scope(workers);
  if (plan.resumes || plan.warm_up_s > 0) {
    fleet.churn(Seconds{plan.warm_up_s}, "warming up");
    fleet.reset_counters();
  }
  const UsageMeter meter(workers);
  fleet.churn(Seconds{plan.seconds}, "measuring");
  return fleet.result(meter.read());
}

Result run_storm(WorkerPool& workers, const Plan& plan) {
  Fleet fleet(workers, plan.connections, plan);
  const WorkerPool::RunScope run_scope(workers);
  fleet.connect_up_to(plan.connections, "setting up");
  fleet.reset_counters();
  const UsageMeter meter(workers);
  do {
    fleet.storm();
  } while (meter.read().seconds < plan.seconds);
  Result result = fleet.result(meter.read());
  result.retries = fleet.retries();
  fleet.disconnect();
  return result;
}

Result run_idle(WorkerPool& workers, const Plan& plan) {
  const std::size_t size = std::size_t{plan.warm_up_connections} + plan.connections;
  Fleet fleet(workers, size, plan);
  const WorkerPool::RunScope run_scope(workers);
  fleet.connect_up_to(plan.warm_up_connections, "warming up");
  fleet.reset_counters();
  const std::optional<std::int64_t> resident_before = resident_bytes(workers.target.process);
  const UsageMeter connecting(workers);
  fleet.connect_up_to(size, "connecting");
  const Usage usage = connecting.read();

  const UsageMeter idling(workers);
  workers.run_for(Seconds{plan.seconds}, "idle", fleet.progress());
  const Usage while_idle = idling.read();
  Result result = fleet.result(usage);
  result.while_idle = while_idle;
  if (resident_before) {
    result.broker_growth_bytes = *result.broker_resident_bytes - *resident_before;
  }
  fleet.disconnect();
  return result;
}

}  // namespace ternmq::load
