#include "storage/journal/committer.hpp"

namespace ternmq::storage {
namespace {

using std::chrono::milliseconds;

constexpr milliseconds group_commit_delay{20};
constexpr milliseconds retry_time{200};
// Recovery treats a bad last frame as a torn write. Appending an empty frame when idle lets it recognise damage
// instead.
constexpr milliseconds seal_time{200};
// A message below this size always fits in the reserve.
constexpr std::uint32_t large_message_bytes = mib;

template <typename Piece>
bool starts_late_in_message(Bytes records) {
  const auto first = record::take(records).value_or(record::Raw{}).as<Piece>();
  return first && first->offset >= large_message_bytes;
}

}  // namespace

void Committer::take_batches(RunTime now) {
  while (auto batch = engine_state_.batches.take()) {
    awaited_ += batch->is_awaited ? 1U : 0U;
    write_by_ = std::min(write_by_, now + group_commit_delay);
    waiting_.push_back(std::move(batch));
  }
  engine_state_.unwritten_since.store(waiting_.empty() ? never : waiting_.front()->submitted_at,
                                      std::memory_order_relaxed);
}

RunTime Committer::step(bool is_closing) {
  const RunTime now = host_.now().run;
  take_batches(now);
  if (!frame_.empty()) {
    if (now < try_again_at_ && !is_closing) {
      return try_again_at_;
    }
  } else if (!waiting_.empty()) {
    if (awaited_ == 0 && now < write_by_ && engine_state_.unwritten_bytes.load() < EngineState::write_threshold_bytes &&
        !is_closing) {
      return write_by_;
    }
    gather();
    if (!state_.empty() || !readings_.empty()) {
      encode_frame();
      seal_at_ = now + seal_time;
    }
  } else if (seal_at_ != never && (now >= seal_at_ || is_closing)) {
    encode_frame();
    seal_at_ = never;
  } else {
    return engine_state_.unwritten_bytes.load() != 0 ? now : seal_at_;  // A batch is counted before it is sent.
  }
  // Recovery must have the disk space to apply the whole journal, however large a message is.
  const bool has_room =
      !is_of_large_message_ || frame_.empty() || unapplied_bytes() < engine_state_.large_bytes_max.load();
  if (!has_room && unapplied_bytes() != 0 && !is_closing) {
    host_.wake_task(Task::maintenance);
    return try_again_at_ = now + group_commit_delay;
  }
  if (!frame_.empty() && !write_frame(has_room)) {
    return try_again_at_ = now + retry_time;
  }
  complete();
  return now;
}

bool Committer::take_records(Buffer& from, std::vector<std::uint8_t>& to) {
  const std::size_t room = frame_body_bytes_max - state_.size() - readings_.size();
  std::size_t size = from.size();
  if (size > room) {
    Bytes rest = from.bytes();
    for (size = 0; record::take(rest) && from.size() - rest.size() <= room;) {
      size = from.size() - rest.size();
    }
    TERNMQ_ASSERT(size != 0 || room < record::bytes_max);
  }
  to.insert(to.end(), from.bytes().begin(), from.bytes().begin() + static_cast<std::ptrdiff_t>(size));
  from.drop_front(size);
  gathered_bytes_ += size;
  return from.empty();
}

void Committer::gather() {
  for (; gathered_ < waiting_.size(); ++gathered_) {
    StoreBatch& batch = *waiting_[gathered_];
    if (!take_records(batch.state, state_) || !take_records(batch.readings, readings_)) {
      break;
    }
    gathered_bytes_ += EngineState::weight_of(batch);
  }
}

void Committer::encode_frame() {
  const std::uint64_t position = engine_state_.journal_end.load();
  const std::uint64_t next = position + FrameFile::size_of(state_.size() + readings_.size());
  journal_.encode({{.position = position, .next = next}, state_, readings_}, frame_);
  is_of_large_message_ =
      starts_late_in_message<record::Piece>(state_) || starts_late_in_message<record::TelemetryPiece>(readings_);
  state_.clear();
  readings_.clear();
}

std::uint64_t Committer::unapplied_bytes() const {
  const std::uint64_t end = engine_state_.journal_end.load();
  return end - std::min(end, engine_state_.applied.load());
}

// After a failed flush the disk's content is unknown, so the whole frame is written again.
bool Committer::write_frame(bool has_room) {
  const std::uint64_t position = engine_state_.journal_end.load();
  const Outcome<> written =
      has_room ? journal_.volume.write_and_flush(journal_.name, position, frame_)
               : fail("there is no room for a large message, which a restart will discard", Fault::Cause::no_room);
  const bool failed_before = engine_state_.journal_fails.exchange(!written);
  if (!written && !failed_before) {
    log_.print(LogLevel::error,
               "storage is failing: {}; nothing that needs the disk is acknowledged until it can be written",
               written.error().text);
  } else if (written && failed_before) {
    log_.print(LogLevel::warning, "storage: the journal can be written again");
  }
  if (!written && written.error().cause == Fault::Cause::no_room) {
    host_.wake_task(Task::maintenance);
  }
  if (written) {
    engine_state_.journal_end.store(position + frame_.size());
    if (unapplied_bytes() >= engine_state_.apply_threshold_bytes()) {
      host_.wake_task(Task::maintenance);
    }
    frame_.clear();
  }
  return written.has_value();
}

void Committer::complete() {
  std::uint64_t shards_to_wake = 0;
  bool has_queries = false;
  for (; gathered_ > 0; --gathered_) {
    const std::unique_ptr<StoreBatch> batch = waiting_.pop_front();
    engine_state_.shards[batch->shard].durable.store(batch->mark);
    awaited_ -= batch->is_awaited ? 1U : 0U;
    shards_to_wake |= std::uint64_t{batch->is_awaited ? 1U : 0U} << batch->shard;
    for (StoreQuery& query : batch->queries) {
      const std::uint64_t position = std::min(query.sees_up_to, engine_state_.journal_end.load());
      engine_state_.queries.send(
          std::make_unique<PendingQuery>(PendingQuery{batch->shard, position, std::move(query)}));
      has_queries = true;
    }
  }
  write_by_ = waiting_.empty() ? never : write_by_;
  engine_state_.unwritten_bytes.fetch_sub(std::exchange(gathered_bytes_, 0));
  for (; shards_to_wake != 0; shards_to_wake &= shards_to_wake - 1) {
    host_.wake_shard(static_cast<ShardIndex>(std::countr_zero(shards_to_wake)));
  }
  if (has_queries) {
    host_.wake_task(Task::maintenance);
  }
}

}  // namespace ternmq::storage
