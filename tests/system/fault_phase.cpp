#include "system/scenario.hpp"

namespace ternmq::simulation {
namespace {

constexpr std::array fault_phase_filters{"t/#", "t/a/+", "t/b/y", "+/b/+", "+/+/x", "r/#", "r/#", "r/a/x"};
constexpr std::array fault_phase_groups{"$share/g/jobs/#", "$share/g/jobs/#", "$share/h/jobs/a"};
constexpr std::array deniable{"t/a/x", "t/b/y", "t/a/#", "t/#", "r/b/#", "r/a/x", "jobs/a"};
constexpr Duration fault_phase_length_max = 60s;

// Each seed leaves some kinds of event out and makes others frequent, which reaches further than one fixed mixture.
class FaultPhase {
 public:
  explicit FaultPhase(World& world) : world_(world), rng_(world.rng), server_(world.server) {}

  void run() {
    set_up();
    const Duration gap_max = rng_.pick<Duration>({3ms, 30ms, 100ms});
    const unsigned fault_percent = rng_.pick({2U, 5U, 10U});
    const RunTime end = world_.event_log.now + fault_phase_length_max;
    for (unsigned left = 100 + rng_.below(200); left > 0 && world_.event_log.now < end;) {
      Device& device = *rng_.one_of(world_.devices);
      const bool acts = device.can_send();
      if (acts) {
        act(device);
        --left;
      }
      if (server_.is_running() && rng_.percent(acts ? fault_percent : 1)) {
        inject_fault();
      }
      world_.run_for(rng_.span(10us, acts ? gap_max : 30ms));
      if (world_.event_log.has_failed()) {
        return;
      }
    }
  }

 private:
  struct Event {
    unsigned weight;
    std::function<void()> happen;
  };

  void set_up() {
    path_ = {.delay = rng_.span(50us, 10ms),
             .loss = rng_.pick({0.0, 0.0, 0.01, 0.05}),
             .duplication = rng_.pick({0.0, 0.05}),
             .reordering = rng_.pick({0.0, 0.05, 0.3})};
    world_.set_path(path_);
    for (unsigned count = 3 + rng_.below(4); count > 0; --count) {
      world_.add_device(rng_.below(identity_count - 1)).login_odds = {
          .persists = rng_.pick({0U, 70U, 100U, 100U, 100U}),
          .starts_afresh = rng_.pick({0U, 0U, 15U}),
          .has_keep_alive = rng_.pick({0U, 50U}),
          .draw_will = [this, chance = rng_.pick({0U, 60U})] {
            return rng_.percent(chance) ? std::optional(draw_will()) : std::nullopt;
          }};
    }
    retained_percent_ = rng_.pick({10U, 25U, 60U});
    request_percent_ = rng_.pick({3U, 10U, 20U});
    disconnect_percent_ = rng_.pick({1U, 5U, 12U});
    add_faults();
  }

  void add_fault(unsigned weight, std::function<void()> happen) {
    if (const unsigned factor = rng_.pick({0U, 1U, 1U, 3U}); factor != 0) {
      faults_.push_back({weight * factor, std::move(happen)});
    }
  }

  void add_faults() {
    faults_.push_back({2, [this] { connect_and_close(); }});
    add_fault(6, [this] { server_.stall_shard(rng_.span(1ms, 4s)); });
    add_fault(4, [this] { change_rules(); });
    add_fault(1, [this] { world_.cut_cable(rng_.span(1ms, 2s)); });
    add_fault(1, [this] { step_wall_clock(); });
    add_fault(1, [this] { rest(); });
    if (server_.has_disk()) {
      add_fault(3, [this] { server_.stall_storage_task(rng_.span(1ms, 3s)); });
      add_fault(2, [this] { server_.fail_flushes(rng_.span(5ms, 2s)); });
      add_fault(1, [this] { server_.kill_worker(rng_.pick({1U, 1U, 2U, 6U})); });
      add_fault(3, [this] { restart([&] { server_.cut_power(); }); });
      add_fault(3, [this] { restart([&] { server_.cut_power_within(1 + rng_.below(4)); }); });
      add_fault(1, [this] { restart([&] { server_.stop(); }); });
    }
    if (server_.has_small_disk()) {
      faults_.push_back({8, [this] { server_.keep_disk_full(!server_.keeps_disk_full() || rng_.percent(50)); }});
    }
  }

  void inject_fault() {
    unsigned total = 0;
    for (const Event& fault : faults_) {
      total += fault.weight;
    }
    auto fault = faults_.begin();
    for (unsigned drawn = rng_.below(total); drawn >= fault->weight; ++fault) {
      drawn -= fault->weight;
    }
    fault->happen();
  }

  // Restarts are limited, since a start is the most expensive part of a run.
  void restart(const std::function<void()>& how) {
    if (restarts_left_ != 0) {
      --restarts_left_;
      how();
    }
  }

  // A client that disconnects before or while its connection moves to another shard.
  void connect_and_close() {
    const test::Connect connect{.id = fmt::format("stray-{}", ++strays_)};
    world_.clients.connect_and_close(port_of(0),
                                     encode(test::v5, connect) + encode(test::v5, test::Subscribe{{{"r/#", 1}}}));
  }

  void change_rules() {
    if (server_.is_reloading()) {
      return;
    }
    std::vector<Denial> denials(rng_.below(4));
    for (Denial& denial : denials) {
      denial = {rng_.below(identity_count - 1), rng_.pick({Right::publish, Right::receive}), rng_.one_of(deniable)};
    }
    server_.change_rules(std::move(denials));
  }

  void step_wall_clock() {
    const Duration span = rng_.span(1s, 24h);
    server_.step_wall_clock(rng_.percent(50) ? span : -span);
  }

  // Long enough for wills, checkpoints and backups. Losses would add up until TCP gives up.
  void rest() {
    world_.set_path({.delay = path_.delay});
    world_.run_for(rng_.span(1s, 35s));
    world_.set_path(path_);
  }

  Message draw_message() {
    const unsigned size_class = rng_.below(200);
    const std::size_t large_size = !server_.has_small_disk() && rng_.percent(3) ? mib + 1 : 33 * kib;
    const std::size_t size = size_class == 0 ? large_size : 1 + rng_.below(size_class < 20 ? 4 * kib : 40);
    Message message{.payload = net::test::stream(rng_.below(100'000), size), .qos = rng_.pick({0U, 1U, 1U, 2U, 2U})};
    message.retain = rng_.percent(retained_percent_);
    if (message.retain) {
      message.topic = rng_.one_of(retained_topics);
    } else {
      message.topic = rng_.percent(25) ? rng_.one_of(shared_topics) : rng_.one_of(plain_topics);
    }
    return message;
  }

  Message draw_will() {
    Message will = draw_message();
    will.payload.resize(std::min(will.payload.size(), 33 * kib));
    will.is_will = true;
    return will;
  }

  void act(Device& device) {
    const bool is_newcomer = device.subscription_count() < 2 && rng_.percent(60);
    if (!device.has_request() && (is_newcomer || rng_.percent(request_percent_))) {
      make_request(device);
    } else if (device.is_online() && rng_.percent(disconnect_percent_)) {
      end_connection(device);
    } else if (device.is_online() && rng_.percent(2)) {
      device.stop_reading(rng_.span(5ms, 2s));
    } else {
      Message message = draw_message();
      if (message.retain && rng_.percent(10)) {
        message.payload.clear();
      }
      device.publish(std::move(message));
    }
  }

  void make_request(Device& device) {
    const bool is_shared = rng_.percent(25);
    const char* const filter =
        is_shared ? fault_phase_groups[device.number % fault_phase_groups.size()] : rng_.one_of(fault_phase_filters);
    if (device.subscription_count() >= 2 && rng_.percent(35)) {
      device.unsubscribe(filter);
    } else if (is_shared && !device.is_persistent() && rng_.percent(80)) {  // Any other QoS excuses losses.
      device.subscribe(filter, 1);
    } else {
      device.subscribe(filter, rng_.percent(is_shared ? 2 : 12) ? 0 : 1 + rng_.below(2));
    }
  }

  void end_connection(Device& device) {
    const Duration away = rng_.span(100us, 2s);
    if (rng_.percent(25)) {
      device.send_disconnect(away);
      return;
    }
    const CloseMode how = rng_.pick({CloseMode::close, CloseMode::forget, CloseMode::vanish});
    world_.event_log.count("client vanished", how == CloseMode::vanish ? 1 : 0);
    device.hang_up(how, away);
  }

  World& world_;
  Rng& rng_;
  Server& server_;
  Path::Faults path_;
  std::vector<Event> faults_;
  unsigned retained_percent_ = 0;
  unsigned request_percent_ = 0;
  unsigned disconnect_percent_ = 0;
  unsigned restarts_left_ = 4;
  unsigned strays_ = 0;
};

}  // namespace

void run_fault_phase(World& world) {
  FaultPhase(world).run();
  for (const auto& device : world.devices) {
    device->login_odds = {.persists = device->login_odds.persists};
  }
}

}  // namespace ternmq::simulation
