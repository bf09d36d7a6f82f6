// Applies the journal to the database and to the telemetry log.
#pragma once
#include "base/containers/ring_queue.hpp"
#include "storage/database/database.hpp"
#include "storage/journal/engine_state.hpp"
#include "storage/journal/manifest.hpp"
#include "storage/journal/telemetry_log.hpp"

namespace ternmq::storage {

// Logs damage, and counts it.
struct Alarm {
  LogSink& log;
  std::uint64_t count = 0;

  void raise(std::string_view what) {
    ++count;
    log.print(LogLevel::error, "storage: {}", what);
  }
};

// After any fault, call `open` before anything else.
class JournalApplier : Pinned {
 public:
  JournalApplier(const EngineDeps& deps, EngineState& engine_state, const Manifest& manifest, RoomBudget& room,
                 Alarm& alarm);

  // The first time, it also finds where both logs end.
  [[nodiscard]] Outcome<> open(bool is_new);
  void close() { is_open_ = false; }
  [[nodiscard]] bool is_open() const { return is_open_; }

  // Applies a bounded part of the durable journal.
  [[nodiscard]] Outcome<> apply_some();
  [[nodiscard]] Outcome<> apply_all();
  // Deletes a bounded part of the database's garbage.
  [[nodiscard]] Outcome<> sweep_some(protocol::Sweep sweep);
  [[nodiscard]] bool is_sweep_due(bool needs_room) const {
    return database.usage().must_sweep || (needs_room && database.usage().has_garbage);
  }
  // At startup: drops staged bodies whose message never reached the journal.
  [[nodiscard]] Outcome<> drop_staged_bodies();
  [[nodiscard]] Outcome<> commit();
  [[nodiscard]] Outcome<> checkpoint(std::uint32_t vacuum_pages = 0);
  // False if the query is unfinished: call it again with the same arguments.
  [[nodiscard]] Outcome<bool> answer(StoreQuery& query, StoreReply& reply);

  [[nodiscard]] std::uint64_t applied() const { return applied_; }
  // Both the database and the telemetry log have the journal up to here.
  [[nodiscard]] std::uint64_t read() const { return std::min(read_, applied_); }
  // Whether both stand at the same frame boundary, with no frame partly applied.
  [[nodiscard]] bool is_between_frames() const { return within_ == 0 && history.source() <= applied_; }
  [[nodiscard]] const protocol::Progress& committed() const { return committed_; }
  [[nodiscard]] bool is_commit_due(RunTime now) const;
  [[nodiscard]] bool is_checkpoint_due(RunTime now, bool is_short_of_room) const;
  // The state of the database file at the last checkpoint. `pages` is 0 while the file is incomplete without its WAL.
  [[nodiscard]] const protocol::Progress& checkpointed() const { return checkpointed_; }
  [[nodiscard]] std::uint32_t pages() const { return pages_; }
  // The end of the last frame with a record in it.
  [[nodiscard]] std::uint64_t changed_at() const { return changed_at_; }
  // Journal bytes found missing or damaged since the last `open`.
  [[nodiscard]] std::uint64_t lost_bytes() const { return lost_bytes_; }

  Database database;
  TelemetryLog history;

 private:
  // Its records from `done` on are in `gathered_`.
  struct GatheredFrame {
    std::uint64_t position = 0;
    std::size_t done = 0;
    std::size_t size = 0;
  };

  [[nodiscard]] Outcome<> find_journal_end();
  [[nodiscard]] Outcome<> gather();
  void note_applied(std::size_t bytes);
  void note_lost(Span span);
  [[nodiscard]] protocol::Progress progress() const;

  const EngineDeps& deps_;
  EngineState& engine_state_;
  const Manifest& manifest_;
  RoomBudget& room_;
  Alarm& alarm_;
  FrameReader reader_;
  bool knows_ends_ = false;
  bool is_open_ = false;
  bool has_swept_ = false;  // Since the last commit.
  std::uint64_t read_ = 0;  // Behind `applied_` only while re-reading telemetry that had not reached its log.
  std::uint64_t applied_ = 0;
  std::uint32_t within_ = 0;
  std::uint64_t changed_at_ = 0;
  std::uint64_t counted_ = 0;  // The journal before this does not count towards `EngineState::pending_state_bytes`.
  std::uint64_t lost_bytes_ = 0;
  std::vector<std::uint8_t> gathered_;
  RingQueue<GatheredFrame> frames_;
  protocol::Progress committed_;
  protocol::Progress checkpointed_;
  std::uint32_t pages_ = 0;
  RunTime committed_at_;
  RunTime checkpointed_at_;
};

}  // namespace ternmq::storage
