#include "storage/engine.hpp"

#include "storage/journal/committer.hpp"
#include "storage/maintenance.hpp"

namespace ternmq::storage {
namespace {

constexpr std::uint64_t unwritten_bytes_max = 4 * mib;

class WorkingEngine final : public Engine {
 public:
  WorkingEngine(EngineDeps deps, const Manifest& manifest, std::uint64_t alarms)
      : deps_(std::move(deps)),
        alarm_{deps_.log, alarms},
        committer_(deps_, engine_state_, {deps_.volume, FileName::journal, manifest.salt}),
        maintenance_(deps_, engine_state_, manifest, alarm_) {}
  ~WorkingEngine() override { deps_.worker.stop(); }

  Outcome<> start() { return take(maintenance_.start(), state_); }

  StoredState take_state() override { return std::move(state_); }

  void submit(std::unique_ptr<StoreBatch> batch) override {
    const std::uint64_t weight = EngineState::weight_of(*batch);
    const bool is_awaited = batch->is_awaited;
    const std::uint64_t before = engine_state_.unwritten_bytes.fetch_add(weight);
    if (before == 0) {
      engine_state_.unwritten_since.store(batch->submitted_at, std::memory_order_relaxed);
    }
    engine_state_.pending_state_bytes.fetch_add(batch->state.size(), std::memory_order_relaxed);
    engine_state_.batches.send(std::move(batch));
    if (is_awaited || before == 0 || before + weight >= EngineState::write_threshold_bytes) {
      deps_.host.wake_task(Task::committer);
    }
  }

  [[nodiscard]] BatchSeq durable_batch(ShardIndex shard) const override {
    return engine_state_.shards[shard].durable.load();
  }
  std::unique_ptr<StoreReply> take_reply(ShardIndex shard) override { return engine_state_.replies_of(shard).take(); }

  void ask_from_outside(query::Backup query) override {
    engine_state_.queries.send(
        std::make_unique<PendingQuery>(PendingQuery{non_shard_caller, engine_state_.journal_end.load(), {0, query}}));
    deps_.host.wake_task(Task::maintenance);
  }
  [[nodiscard]] const std::string& place() const override { return deps_.place; }

  StoreHealth health() override {
    if (health_now() == StoreHealth::behind) {  // Set the flag and then check again, so that no wakeup is lost.
      engine_state_.shards_are_held.store(true);
    }
    const StoreHealth health = health_now();
    return health == StoreHealth::behind && !engine_state_.shards_are_held.load() ? StoreHealth::well : health;
  }

  [[nodiscard]] RunTime waiting_since() const override {
    return std::min(engine_state_.unwritten_since.load(), engine_state_.unapplied_since.load());
  }

  RunTime step(Task task) override {
    const RunTime next = task == Task::committer ? committer_.step() : maintenance_.step();
    if (engine_state_.shards_are_held.load() && health_now() != StoreHealth::behind) {
      engine_state_.shards_are_held.store(false);
      for (ShardIndex shard = 0; shard < deps_.shard_count; ++shard) {
        deps_.host.wake_shard(shard);
      }
    }
    return next;
  }

  [[nodiscard]] StoreStats stats() const override {
    const auto read = [](const std::atomic<std::uint64_t>& it) { return it.load(std::memory_order_relaxed); };
    const std::uint64_t end = read(engine_state_.journal_end);
    const std::uint64_t pending_state = read(engine_state_.pending_state_bytes);
    const std::uint64_t pending_state_max = read(engine_state_.pending_state_bytes_max);
    return {.total_bytes = read(engine_state_.total_bytes),
            .free_bytes = read(engine_state_.free_bytes),
            .journal_bytes = end,
            .unapplied_bytes = end - std::min(end, read(engine_state_.applied)),
            .alarms = read(engine_state_.alarms),
            .capacity_bytes = read(engine_state_.capacity_bytes),
            .state_bytes = pending_state + read(engine_state_.database_bytes),
            .message_bytes_max = pending_state_max - std::min(pending_state_max, pending_state)};
  }

  void close() override {
    while (committer_.step(true) != never && !engine_state_.journal_fails.load()) {
    }
    maintenance_.close();
  }

  std::uint64_t check_everything() override {
    maintenance_.check_everything();
    return alarm_.count;
  }

 private:
  [[nodiscard]] StoreHealth health_now() const {
    if (engine_state_.journal_fails.load() || engine_state_.database_fails.load()) {
      return StoreHealth::failing;
    }
    if (engine_state_.is_full.load() ||
        engine_state_.pending_state_bytes.load() > engine_state_.pending_state_bytes_max.load()) {
      return StoreHealth::full;
    }
    const std::uint64_t applied = engine_state_.applied.load();
    const std::uint64_t unapplied_max = engine_state_.unapplied_bytes_max.load();
    const bool is_behind = engine_state_.unwritten_bytes.load() > std::min(unwritten_bytes_max, unapplied_max) ||
                           engine_state_.journal_end.load() - applied > unapplied_max;
    return is_behind ? StoreHealth::behind : StoreHealth::well;
  }

  EngineDeps deps_;
  EngineState engine_state_{deps_.shard_count};
  Alarm alarm_;
  Committer committer_;
  Maintenance maintenance_;
  StoredState state_;
};

}  // namespace

Outcome<std::unique_ptr<Engine>> open_engine(const EngineDeps& deps) {
  Alarm alarm{deps.log};
  const auto manifest = with_retries([&] { return open_manifest(deps, alarm); });
  TERNMQ_TRY(manifest);
  auto engine = std::make_unique<WorkingEngine>(deps, *manifest, alarm.count);
  TERNMQ_TRY(engine->start());
  return engine;
}

}  // namespace ternmq::storage
