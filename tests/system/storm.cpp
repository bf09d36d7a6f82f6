#include "system/scenario.hpp"

namespace ternmq::simulation {
namespace {

constexpr std::array storm_filters{"t/#", "t/a/+", "t/b/y", "+/b/+", "+/+/x", "r/#", "r/#", "r/a/x"};
constexpr std::array storm_groups{"$share/g/jobs/#", "$share/g/jobs/#", "$share/h/jobs/a"};
constexpr std::array deniable{"t/a/x", "t/b/y", "t/a/#", "t/#", "r/b/#", "r/a/x", "jobs/a"};
constexpr Duration storm_length_max = 60s;

// Each seed leaves some kinds of event out and makes others frequent, which reaches further than one fixed mixture.
class Storm {
 public:
  explicit Storm(World& world) : world_(world), dice_(world.dice), server_(world.server) {}

  void run() {
    set_scene();
    const Duration gap_max = dice_.pick<Duration>({3ms, 30ms, 100ms});
    const unsigned fault_percent = dice_.pick({2U, 5U, 10U});
    const RunTime end = world_.chronicle.now + storm_length_max;
    for (unsigned left = 100 + dice_.below(200); left > 0 && world_.chronicle.now < end;) {
      Device& device = *dice_.one_of(world_.devices);
      const bool acts = device.can_send();
      if (acts) {
        act(device);
        --left;
      }
      if (server_.is_running() && dice_.percent(acts ? fault_percent : 1)) {
        strike();
      }
      world_.run_for(dice_.span(10us, acts ? gap_max : 30ms));
      if (world_.chronicle.has_failed()) {
        return;
      }
    }
  }

 private:
  struct Event {
    unsigned weight;
    std::function<void()> happen;
  };

  void set_scene() {
    path_ = {.delay = dice_.span(50us, 10ms),
             .loss = dice_.pick({0.0, 0.0, 0.01, 0.05}),
             .duplication = dice_.pick({0.0, 0.05}),
             .reordering = dice_.pick({0.0, 0.05, 0.3})};
    world_.set_path(path_);
    for (unsigned count = 3 + dice_.below(4); count > 0; --count) {
      world_.add_device(dice_.below(identity_count - 1)).habits = {
          .persists = dice_.pick({0U, 70U, 100U, 100U, 100U}),
          .starts_afresh = dice_.pick({0U, 0U, 15U}),
          .has_keep_alive = dice_.pick({0U, 50U}),
          .draw_will = [this, chance = dice_.pick({0U, 60U})] {
            return dice_.percent(chance) ? std::optional(draw_will()) : std::nullopt;
          }};
    }
    retained_percent_ = dice_.pick({10U, 25U, 60U});
    request_percent_ = dice_.pick({3U, 10U, 20U});
    parting_percent_ = dice_.pick({1U, 5U, 12U});
    add_faults();
  }

  void add_fault(unsigned weight, std::function<void()> happen) {
    if (const unsigned factor = dice_.pick({0U, 1U, 1U, 3U}); factor != 0) {
      faults_.push_back({weight * factor, std::move(happen)});
    }
  }

  void add_faults() {
    faults_.push_back({2, [this] { drop_in(); }});
    add_fault(6, [this] { server_.stall_shard(dice_.span(1ms, 4s)); });
    add_fault(4, [this] { change_rules(); });
    add_fault(1, [this] { world_.cut_cable(dice_.span(1ms, 2s)); });
    add_fault(1, [this] { step_wall_clock(); });
    add_fault(1, [this] { rest(); });
    if (server_.has_disk()) {
      add_fault(3, [this] { server_.stall_storage_task(dice_.span(1ms, 3s)); });
      add_fault(2, [this] { server_.fail_flushes(dice_.span(5ms, 2s)); });
      add_fault(1, [this] { server_.kill_worker(dice_.pick({1U, 1U, 2U, 6U})); });
      add_fault(3, [this] { restart([&] { server_.cut_power(); }); });
      add_fault(3, [this] { restart([&] { server_.cut_power_within(1 + dice_.below(4)); }); });
      add_fault(1, [this] { restart([&] { server_.stop(); }); });
    }
    if (server_.has_small_disk()) {
      faults_.push_back({8, [this] { server_.keep_disk_full(!server_.keeps_disk_full() || dice_.percent(50)); }});
    }
  }

  void strike() {
    unsigned total = 0;
    for (const Event& fault : faults_) {
      total += fault.weight;
    }
    auto fault = faults_.begin();
    for (unsigned drawn = dice_.below(total); drawn >= fault->weight; ++fault) {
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
  void drop_in() {
    const test::Connect connect{.id = fmt::format("stray-{}", ++strays_)};
    world_.clients.drop_in(port_of(0), encode(test::v5, connect) + encode(test::v5, test::Subscribe{{{"r/#", 1}}}));
  }

  void change_rules() {
    if (server_.is_reloading()) {
      return;
    }
    std::vector<Denial> denials(dice_.below(4));
    for (Denial& denial : denials) {
      denial = {dice_.below(identity_count - 1), dice_.pick({Right::publish, Right::receive}), dice_.one_of(deniable)};
    }
    server_.change_rules(std::move(denials));
  }

  void step_wall_clock() {
    const Duration span = dice_.span(1s, 24h);
    server_.step_wall_clock(dice_.percent(50) ? span : -span);
  }

  // Long enough for wills, checkpoints and backups. Losses would add up until TCP gives up.
  void rest() {
    world_.set_path({.delay = path_.delay});
    world_.run_for(dice_.span(1s, 35s));
    world_.set_path(path_);
  }

  Message draw_message() {
    const unsigned size_class = dice_.below(200);
    const std::size_t large_size = !server_.has_small_disk() && dice_.percent(3) ? mib + 1 : 33 * kib;
    const std::size_t size = size_class == 0 ? large_size : 1 + dice_.below(size_class < 20 ? 4 * kib : 40);
    Message message{.payload = net::test::stream(dice_.below(100'000), size), .qos = dice_.pick({0U, 1U, 1U, 2U, 2U})};
    message.retain = dice_.percent(retained_percent_);
    if (message.retain) {
      message.topic = dice_.one_of(retained_topics);
    } else {
      message.topic = dice_.percent(25) ? dice_.one_of(shared_topics) : dice_.one_of(plain_topics);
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
    const bool is_newcomer = device.subscription_count() < 2 && dice_.percent(60);
    if (!device.has_request() && (is_newcomer || dice_.percent(request_percent_))) {
      make_request(device);
    } else if (device.is_online() && dice_.percent(parting_percent_)) {
      part(device);
    } else if (device.is_online() && dice_.percent(2)) {
      device.stop_reading(dice_.span(5ms, 2s));
    } else {
      Message message = draw_message();
      if (message.retain && dice_.percent(10)) {
        message.payload.clear();
      }
      device.publish(std::move(message));
    }
  }

  void make_request(Device& device) {
    const bool is_shared = dice_.percent(25);
    const char* const filter =
        is_shared ? storm_groups[device.number % storm_groups.size()] : dice_.one_of(storm_filters);
    if (device.subscription_count() >= 2 && dice_.percent(35)) {
      device.unsubscribe(filter);
    } else if (is_shared && !device.is_persistent() && dice_.percent(80)) {  // Any other QoS excuses losses.
      device.subscribe(filter, 1);
    } else {
      device.subscribe(filter, dice_.percent(is_shared ? 2 : 12) ? 0 : 1 + dice_.below(2));
    }
  }

  void part(Device& device) {
    const Duration away = dice_.span(100us, 2s);
    if (dice_.percent(25)) {
      device.say_goodbye(away);
      return;
    }
    const Parting how = dice_.pick({Parting::close, Parting::forget, Parting::vanish});
    world_.chronicle.count("client vanished", how == Parting::vanish ? 1 : 0);
    device.hang_up(how, away);
  }

  World& world_;
  Dice& dice_;
  Server& server_;
  Path::Faults path_;
  std::vector<Event> faults_;
  unsigned retained_percent_ = 0;
  unsigned request_percent_ = 0;
  unsigned parting_percent_ = 0;
  unsigned restarts_left_ = 4;
  unsigned strays_ = 0;
};

}  // namespace

void run_storm(World& world) {
  Storm(world).run();
  for (const auto& device : world.devices) {
    device->habits = {.persists = device->habits.persists};
  }
}

}  // namespace ternmq::simulation
