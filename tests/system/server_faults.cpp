// Fault injection, shutdown, and the checks for leftover state.
#include "system/boot.hpp"
#include "system/settings.hpp"

namespace ternmq::simulation {

void Server::change_rules(std::vector<Denial> denials) {
  event_log_.trace("the rules change");
  for (const auto& [identity, right, filter] : denials) {
    event_log_.trace("  user-{} may not {} {}", identity, right == Right::publish ? "publish" : "receive", filter);
  }
  denials_ = denials;
  model_.on_rules_changed(std::move(denials));
  if (is_running()) {
    is_reloading_ = true;
    boot_->supervisor.files = make_config(limits_, denials_);
    boot_->supervisor.ask_to_reload();
    boot_->shards.front()->is_woken = true;
  }
}

void Server::stall_shard(Duration span) {
  const ShardIndex index = rng_.below(shard_count_);
  event_log_.trace("shard {} stalls for {} us", index, span / 1us);
  event_log_.count("shard stalled");
  cpus_[index].stalled_until = event_log_.now + span;
}

void Server::step_wall_clock(Duration span) {
  event_log_.trace("the wall clock steps by {} s", span / 1s);
  event_log_.count("wall clock stepped");
  wall_clock_ahead_ += span;
  follow_clock();
}

void Server::stall_storage_task(Duration span) {
  const std::size_t task = rng_.below(tasks_stalled_until_.size());
  event_log_.trace("the {} stalls for {} us", task == 0 ? "committer" : "maintenance", span / 1us);
  event_log_.count("storage task stalled");
  tasks_stalled_until_[task] = event_log_.now + span;
  follow_clock();
}

void Server::fail_flushes(Duration span) {
  event_log_.trace("flushes fail for {} us", span / 1us);
  flushes_fail_until_ = event_log_.now + span;
  follow_clock();
}

void Server::kill_worker(unsigned times) { worker_deaths_ = times; }

void Server::keep_disk_full(bool is_full) {
  event_log_.trace("the disk is {}", is_full ? "filled" : "emptied");
  disk_filler_.want(is_full);
}

void Server::cut_power() {
  die();
  tear_down();
}

void Server::cut_power_within(unsigned writes) { writes_until_cut_ = writes; }

void Server::stop() {
  event_log_.trace("the broker is told to stop");
  is_stopping_ = true;
  for (const auto& shard : boot_->shards) {
    shard->is_woken = true;
  }
}

void Server::finish_stopping() {
  if (!std::ranges::all_of(boot_->shards, [](const auto& it) { return it->shard().has_stopped(); })) {
    return;
  }
  boot_->storage->engine->close();
  if (!is_dead_) {
    event_log_.count("clean stop");
    die();
  }
}

void Server::die() {
  constexpr std::array<CoveragePoint, 4> manners{"clean cut", "torn cut", "reordered cut", "kill"};
  static_assert(manners.size() == test::all_cuts.size() + 1);
  const std::size_t manner = rng_.below(manners.size());
  event_log_.trace("the machine dies: {}", coverage_point_names[manners[manner].index]);
  event_log_.count(manners[manner]);
  event_log_.absorb(std::to_string(disk_->writes));
  std::mt19937 random(rng_.seed());
  disk_at_death_ =
      manner < test::all_cuts.size() ? disk_->after(test::all_cuts[manner], random) : disk_->with_its_cache();
  is_dead_ = true;
  expect_no_drops();
  model_.on_down();
}

void Server::tear_down() {
  boot_.reset();
  disk_ = std::move(disk_at_death_);
  is_dead_ = is_stopping_ = is_reloading_ = false;
  tasks_stalled_until_ = {};
  flushes_fail_until_ = {};
  worker_deaths_ = 0;
  starts_at_ = event_log_.now + rng_.span(1ms, 500ms);
  if (const std::uint32_t count = 1 + rng_.below(4); rng_.percent(50) && count != shard_count_) {
    event_log_.count("another shard count");
    shard_count_ = count;
  }
}

void Server::stop_faults() {
  has_stopped_faults_ = true;
  lag_percent_ = worker_deaths_ = writes_until_cut_ = 0;
  write_time_max_ = 50us;
  tasks_stalled_until_ = {};
  flushes_fail_until_ = {};
  std::ranges::fill(cpus_, Cpu{});
  follow_clock();
}

// No quota is set, so only rules, ended sessions and QoS 0 may cost a message. The model judges each of those.
void Server::expect_no_drops() const {
  using enum broker::DropReason;
  for (const broker::DropReason reason : {queue_full, retained_full, lost_in_storage}) {
    for (const auto& host : boot_->shards) {
      if (const std::uint64_t count = host->shard().drops()[std::to_underlying(reason)]; count != 0) {
        event_log_.fail("the broker dropped {} as {}", count,
                        broker::drop_reason_info[std::to_underlying(reason)].name);
      }
    }
  }
}

std::string Server::find_leftover() const {
  const broker::SharedState& shared = *boot_->shared;
  std::map<std::string_view, std::uint64_t> held{
      {"connections", shared.connections.used()},
      {"sessions", shared.sessions.used()},
      {"subscriptions", shared.subscriptions.used()},
      {"retained messages", shared.retained_messages.used()},
      {"retained bytes", shared.retained_bytes.used()},
      {"moving connections", boot_->machine->moving.size()},
      {"bytes in the share of the memory", shared.unstored_queue_bytes.used()},
      {"moved flows", boot_->machine->moved_ports.size()},
  };
  for (ShardIndex index = 0; index < shard_count_; ++index) {
    const ShardHost& host = *boot_->shards[index];
    const broker::Counters& counters = shared.counters[index];
    held["clients"] += counters.clients.read();
    held["shared subscriptions"] += counters.shared_subscriptions.read();
    held["queued messages"] += counters.queued_messages.read();
    held["queued bytes"] += counters.queued_bytes.read();
    held["sessions ended at their share"] += counters.overrun_sessions.read();
    held["filter nodes"] += host.shard().filter_node_count();
    held["TCP connections"] += host.network().connections + host.network().half_open + host.network().orphans;
    held["bytes in TCP's buffers"] += host.network().buffered_bytes;
  }
  const auto found = std::ranges::find_if(held, [](const auto& it) { return it.second != 0; });
  return found == held.end() ? "" : fmt::format("the broker still has {} {}", found->second, found->first);
}

void Server::expect_empty_disk() {
  cut_power();
  power_on();
  if (!open_storage()) {
    return;
  }
  for (const Buffer& chunk : boot_->storage->engine->take_state().chunks) {
    Bytes rest = chunk.bytes();
    while (const auto raw = record::take(rest)) {
      const auto retain = raw->as<record::Retain>();  // The ledger has the rules.
      if (!retain || !retain->content.topic.starts_with(broker::MetadataStore::topic_prefix) ||
          DiskFiller::has(retain->content.topic)) {
        event_log_.fail("the disk still has a record of kind {}", std::to_underlying(raw->kind));
      }
    }
  }
  event_log_.count("disk found empty");
}

}  // namespace ternmq::simulation
