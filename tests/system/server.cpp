// Starts the machine, and gives its CPUs and storage tasks their turns.
#include "system/boot.hpp"
#include "system/settings.hpp"

namespace ternmq::simulation {
namespace {

using test::SimulatedDisk;

constexpr Duration first_wall_clock = std::chrono::sys_days{std::chrono::year{2030} / 1 / 1}.time_since_epoch();
// As in SimulatedStorage.
constexpr RunTime run_clock_at_start{1h};

// Formatting costs as much as the rest of a run, so most runs start from a copy.
std::unique_ptr<SimulatedDisk> prepare_disk(bool is_formatted, bool is_small = false) {
  auto disk = is_small ? std::make_unique<SimulatedDisk>(storage::Geometry{.bytes = 192 * mib})
                       : std::make_unique<SimulatedDisk>();
  disk->wall_clock = first_wall_clock;
  const config::Config config = make_config("", {});
  test::MemorySupervisor log(config);
  test::SimulatedStorage storage(*disk, config, log, 0);
  TERNMQ_ASSERT((is_formatted ? storage.open() : storage.open_volume()).has_value());
  if (is_formatted) {
    while (storage.step()) {
    }
    storage.engine->close();
  }
  // Use up extents to get less free space than the smallest disk has, so that it fills quickly.
  for (storage::Volume& raw = *storage.raw_volume; is_small && raw.room().free_bytes > 20 * mib;) {
    const auto file = storage::FileName::envelope;
    TERNMQ_ASSERT(
        raw.write_and_flush(file, raw.span(file).end, std::vector<std::uint8_t>(storage::block_bytes)).has_value());
  }
  return disk;
}

std::unique_ptr<SimulatedDisk> draw_disk(Rng& rng) {
  static const std::array prepared{prepare_disk(false), prepare_disk(true), prepare_disk(true, true)};
  const std::size_t formatted = rng.percent(20) ? 2 : 1;
  return rng.percent(10) ? nullptr : prepared[rng.percent(5) ? 0 : formatted]->with_its_cache();
}

}  // namespace

Server::Server(EventLog& event_log, Rng& rng, Model& model, Path& to_clients, RunOthers run_others)
    : event_log_(event_log),
      rng_(rng),
      model_(model),
      to_clients_(to_clients),
      run_others_(std::move(run_others)),
      limits_(draw_limits(rng)),
      lag_percent_(rng.pick({0U, 3U, 20U})),
      overtaking_percent_(rng.pick({0U, 10U, 50U})),
      write_time_max_(rng.pick<Duration>({50us, 2ms, 20ms})),
      shard_count_(1 + rng.below(4)),
      wall_clock_ahead_(first_wall_clock),
      disk_(draw_disk(rng)) {
  model_.on_rules_changed({});
}

Server::~Server() = default;

Now Server::clocks() const {
  const Duration wall = event_log_.now.time_since_epoch() + wall_clock_ahead_;
  return {event_log_.now + run_clock_ahead_, WallTime{std::chrono::floor<std::chrono::seconds>(wall)},
          static_cast<std::uint32_t>(wall % 1s / 1us)};
}

void Server::follow_clock() {
  if (boot_ == nullptr || boot_->storage == nullptr) {
    return;
  }
  const RunTime now = event_log_.now;
  boot_->storage->pass_time(now + run_clock_ahead_);
  boot_->storage->is_stalled = {now < tasks_stalled_until_[0], now < tasks_stalled_until_[1]};
  disk_->wall_clock = now.time_since_epoch() + wall_clock_ahead_;
  disk_->flushes_fail = now < flushes_fail_until_;
}

void Server::receive(Frame frame) {
  if (boot_ != nullptr && !is_dead_) {
    const std::size_t queue = net::destination_of(frame).flow.remote_port % boot_->nic_queues;
    boot_->shards[queue]->arrived.push_back(std::move(frame));
  }
}

RunTime Server::due_of(ShardIndex index) const {
  const RunTime due = boot_->shards[index]->due();
  const Cpu& cpu = cpus_[index];
  return due == never || cpu.is_in_turn ? never : std::max(due - run_clock_ahead_, cpu.stalled_until);
}

RunTime Server::storage_due() const {
  if (boot_->storage == nullptr || is_in_storage_) {
    return never;
  }
  RunTime due = boot_->storage->next_deadline();
  due = due == never ? never : due - run_clock_ahead_;
  for (const RunTime until : tasks_stalled_until_) {
    due = until > event_log_.now ? std::min(due, until) : due;
  }
  return due;
}

RunTime Server::due() const {
  if (boot_ == nullptr || is_dead_) {
    return is_dead_ ? never : starts_at_;
  }
  RunTime due = storage_due();
  for (ShardIndex index = 0; index < shard_count_; ++index) {
    due = std::min(due, due_of(index));
  }
  return due;
}

void Server::step() {
  ++depth_;
  if (boot_ == nullptr) {
    start();
  } else {
    const auto due_by = [&](ShardIndex index) { return index == shard_count_ ? storage_due() : due_of(index); };
    ShardIndex index = rng_.below(shard_count_ + 1);
    while (due_by(index) > event_log_.now) {
      index = (index + 1) % (shard_count_ + 1);
    }
    index == shard_count_ ? run_storage() : run_shard(index);
  }
  if (--depth_ == 0 && is_stopping_ && !is_dead_) {
    finish_stopping();
  }
  if (depth_ == 0 && is_dead_) {
    tear_down();
  }
}

void Server::power_on() {
  event_log_.trace("the broker starts with {} shards", shard_count_);
  boot_ = std::make_unique<Boot>(make_config(limits_, denials_));
  run_clock_ahead_ = run_clock_at_start - event_log_.now;
  cpus_.assign(shard_count_, {});
  model_.on_rules_in_force();
}

void Server::start() {
  power_on();
  if (disk_ == nullptr || open_storage()) {
    start_shards();
  }
}

bool Server::open_storage() {
  boot_->storage = std::make_unique<test::SimulatedStorage>(*disk_, boot_->config, *this, rng_.seed());
  test::SimulatedStorage& storage = *boot_->storage;
  follow_clock();
  disk_->after_write = [this] { on_write(); };
  writes_until_cut_ = !has_stopped_faults_ && rng_.percent(20) ? 1 + rng_.below(8) : 0;
  if (const auto opened = storage.open(shard_count_ + 1); !opened && !is_dead_) {
    event_log_.fail("storage does not open: {}", opened.error().text);
    die();
  }
  disk_filler_.on_start();
  event_log_.count("start on a full disk", !is_dead_ && is_full() ? 1 : 0);
  storage.on_wake = [this](ShardIndex index) {
    if (index < shard_count_) {
      on_wake(index);
    }
  };
  storage.worker.after_exchange = [this](MutableBytes /*window*/) {
    if (worker_deaths_ == 0 || !rng_.percent(30)) {
      return storage::WorkerLink::Turn::returned;
    }
    --worker_deaths_;
    event_log_.count("worker died");
    return storage::WorkerLink::Turn::crashed;
  };
  return !is_dead_;
}

void Server::start_shards() {
  RngCrypto entropy(*boot_->supervisor.first_setup(), rng_);
  boot_->shared = std::make_unique<broker::SharedState>(boot_->supervisor, shard_count_, entropy,
                                                        has_disk() ? boot_->storage->engine.get() : nullptr);
  KeyedHash flow_hash;
  rng_.fill(flow_hash.key);
  // NOLINTNEXTLINE(modernize-make-unique): it cannot pass braces on
  boot_->machine.reset(new MachineState{event_log_, rng_, *this, *boot_->shared, {shard_count_, flow_hash, mib}});
  boot_->machine->secret = rng_.next();
  boot_->machine->wake = [this](ShardIndex index) { on_wake(index); };
  boot_->machine->transmit = [this](const Frame& frame) {
    if (!is_dead_) {
      event_log_.absorb(to_text(frame));
      to_clients_.put(frame, event_log_.now);
    }
  };
  boot_->nic_queues = 1 + rng_.below(shard_count_);
  for (ShardIndex index = 0; index < shard_count_; ++index) {
    boot_->shards.push_back(std::make_unique<ShardHost>(*boot_->machine, index));
  }
}

void Server::run_shard(ShardIndex index) {
  if (!is_well()) {
    model_.on_storage_trouble();
  }
  if (is_stopping_) {
    model_.on_stopping();
  }
  Cpu& cpu = cpus_[index];
  cpu.is_in_turn = true;
  boot_->shards[index]->take_turn(clocks(), is_stopping_);
  cpu.is_in_turn = false;
  if (rng_.percent(lag_percent_)) {
    cpu.stalled_until = event_log_.now + rng_.span(50us, 10ms);
  }
}

void Server::run_storage() {
  is_in_storage_ = true;
  if (!is_stopping_) {
    disk_filler_.feed(*boot_->storage->engine, shard_count_);
  }
  boot_->storage->step();
  is_in_storage_ = false;
}

// A real thread can be preempted anywhere. Simulate that here, where another shard reads what it has just sent.
void Server::on_wake(ShardIndex index) {
  boot_->shards[index]->is_woken = true;
  if (!is_dead_ && depth_ != 0 && rng_.percent(overtaking_percent_)) {
    event_log_.count("shard overtaken in its turn", is_in_storage_ ? 0 : 1);
    run_others_(rng_.span(20us, 1ms));
  }
}

// The write is in the disk's cache, and nobody has asked for a flush yet.
void Server::on_write() {
  if (!is_dead_ && is_in_storage_) {
    run_others_(rng_.span(20us, write_time_max_));
  }
  const bool counts_down = !is_dead_ && writes_until_cut_ != 0;
  writes_until_cut_ -= counts_down ? 1 : 0;
  if (counts_down && writes_until_cut_ == 0) {
    event_log_.count(boot_->shards.empty() ? CoveragePoint("cut in recovery") : CoveragePoint("cut within a write"));
    die();
  }
}

void Server::write(LogLevel level, std::string_view line) {
  if (is_dead_) {
    return;
  }
  event_log_.trace("log: {}", line);
  event_log_.absorb(line);
  const bool journal_fails = line.starts_with("storage is failing");
  const bool has_filled = line.starts_with("storage is full") && has_small_disk();
  // These errors are allowed only for a failing disk, never for a full one.
  if (journal_fails || line.starts_with("storage is faulty")) {
    if (line.contains("is full") || line.contains("no room")) {
      event_log_.fail("the reserve was too small: {}", line);
    }
  } else if (level == LogLevel::error && !has_filled) {
    event_log_.fail("the log says: {}", line);
  }
  event_log_.count("disk filled", has_filled ? 1 : 0);
  event_log_.count("room came back", line.starts_with("storage has room again") ? 1 : 0);
  event_log_.count("journal failed", journal_fails ? 1 : 0);
  event_log_.count("takeover", line.contains("took over its client id") ? 1 : 0);
  event_log_.count("keep-alive expired", line.contains("than its keep-alive allows") ? 1 : 0);
  if (line == "reloaded the configuration") {
    event_log_.count("reload");
    is_reloading_ = false;
    model_.on_rules_in_force();
  }
}

bool Server::is_full() const { return has_disk() && boot_->storage->engine->health() == StoreHealth::full; }

bool Server::is_well() const { return !has_disk() || boot_->storage->engine->health() < StoreHealth::full; }

}  // namespace ternmq::simulation
