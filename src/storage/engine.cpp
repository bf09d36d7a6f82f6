#include "storage/engine.hpp"

#include "storage/journal/committer.hpp"
#include "storage/maintenance.hpp"

namespace ternmq::storage {
namespace {

constexpr std::uint64_t unwritten_bytes_max = 4 * mib;

class WorkingEngine final : public Engine {
 public:
  WorkingEngine(Surroundings surroundings, const Control& control, std::uint64_t alarms)
      : surroundings_(std::move(surroundings)),
        alarm_{surroundings_.log, alarms},
        committer_(surroundings_, board_, {surroundings_.volume, FileName::journal, control.salt}),
        keeper_(surroundings_, board_, control, alarm_) {}
  ~WorkingEngine() override { surroundings_.worker.stop(); }

  Outcome<> start() { return take(keeper_.start(), state_); }

  StoredState take_state() override { return std::move(state_); }

  void submit(std::unique_ptr<StoreBatch> batch) override {
    const std::uint64_t weight = Board::weight_of(*batch);
    const bool is_awaited = batch->is_awaited;
    const std::uint64_t before = board_.unwritten_bytes.fetch_add(weight);
    if (before == 0) {
      board_.unwritten_since.store(batch->submitted_at, std::memory_order_relaxed);
    }
    board_.coming_bytes.fetch_add(batch->state.size(), std::memory_order_relaxed);
    board_.batches.send(std::move(batch));
    if (is_awaited || before == 0 || before + weight >= Board::worth_a_frame_bytes) {
      surroundings_.host.wake_task(Task::committer);
    }
  }

  [[nodiscard]] Mark durable_mark(ShardIndex shard) const override { return board_.shards[shard].durable.load(); }
  std::unique_ptr<StoreReply> take_reply(ShardIndex shard) override { return board_.replies_of(shard).take(); }

  void ask_from_outside(query::Backup query) override {
    board_.queries.send(std::make_unique<Asked>(Asked{outsider, board_.journal_end.load(), {0, query}}));
    surroundings_.host.wake_task(Task::keeper);
  }
  [[nodiscard]] const std::string& place() const override { return surroundings_.place; }

  StoreHealth health() override {
    if (health_now() == StoreHealth::behind) {  // Announce, then look again.
      board_.shards_are_held.store(true);
    }
    const StoreHealth health = health_now();
    return health == StoreHealth::behind && !board_.shards_are_held.load() ? StoreHealth::well : health;
  }

  [[nodiscard]] RunTime waiting_since() const override {
    return std::min(board_.unwritten_since.load(), board_.unapplied_since.load());
  }

  RunTime step(Task task) override {
    const RunTime next = task == Task::committer ? committer_.step() : keeper_.step();
    if (board_.shards_are_held.load() && health_now() != StoreHealth::behind) {
      board_.shards_are_held.store(false);
      for (ShardIndex shard = 0; shard < surroundings_.shard_count; ++shard) {
        surroundings_.host.wake_shard(shard);
      }
    }
    return next;
  }

  [[nodiscard]] StoreFigures figures() const override {
    const auto read = [](const std::atomic<std::uint64_t>& it) { return it.load(std::memory_order_relaxed); };
    const std::uint64_t end = read(board_.journal_end);
    const std::uint64_t coming = read(board_.coming_bytes);
    const std::uint64_t coming_max = read(board_.coming_bytes_max);
    return {.total_bytes = read(board_.total_bytes),
            .free_bytes = read(board_.free_bytes),
            .journal_bytes = end,
            .unapplied_bytes = end - std::min(end, read(board_.applied)),
            .alarms = read(board_.alarms),
            .capacity_bytes = read(board_.capacity_bytes),
            .state_bytes = coming + read(board_.database_bytes),
            .message_bytes_max = coming_max - std::min(coming_max, coming)};
  }

  void close() override {
    while (committer_.step(true) != never && !board_.journal_fails.load()) {
    }
    keeper_.close();
  }

  std::uint64_t check_everything() override {
    keeper_.check_everything();
    return alarm_.count;
  }

 private:
  [[nodiscard]] StoreHealth health_now() const {
    if (board_.journal_fails.load() || board_.keeper_fails.load()) {
      return StoreHealth::failing;
    }
    if (board_.is_full.load() || board_.coming_bytes.load() > board_.coming_bytes_max.load()) {
      return StoreHealth::full;
    }
    const std::uint64_t applied = board_.applied.load();
    const std::uint64_t unapplied_max = board_.unapplied_bytes_max.load();
    const bool is_behind = board_.unwritten_bytes.load() > std::min(unwritten_bytes_max, unapplied_max) ||
                           board_.journal_end.load() - applied > unapplied_max;
    return is_behind ? StoreHealth::behind : StoreHealth::well;
  }

  Surroundings surroundings_;
  Board board_{surroundings_.shard_count};
  Alarm alarm_;
  Committer committer_;
  Keeper keeper_;
  StoredState state_;
};

}  // namespace

Outcome<std::unique_ptr<Engine>> open_engine(const Surroundings& surroundings) {
  Alarm alarm{surroundings.log};
  const auto control = with_retries([&] { return establish_control(surroundings, alarm); });
  TERNMQ_TRY(control);
  auto engine = std::make_unique<WorkingEngine>(surroundings, *control, alarm.count);
  TERNMQ_TRY(engine->start());
  return engine;
}

}  // namespace ternmq::storage
