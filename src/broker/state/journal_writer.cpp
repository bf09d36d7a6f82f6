#include "broker/state/journal_writer.hpp"

#include <algorithm>

#include "broker/state/shard_context.hpp"

namespace ternmq::broker {
namespace {

using std::chrono::microseconds;

// Longer than any expiry interval, and short enough to fit a RunTime.
constexpr std::int64_t horizon_us = std::int64_t{5'000'000'000} * 1'000'000;
constexpr auto late_time = std::chrono::seconds{5};
constexpr std::size_t guess_bytes_max = 256 * kib;

}  // namespace

// Ids are striped, so shards need not coordinate: id % 64 is the shard. They continue from the highest stored id.
JournalWriter::JournalWriter(ShardContext& context)
    : context_(context),
      store_(context.shared.store),
      last_id_(context.shared.stored.highest_id / config::shards_max * config::shards_max + context.self) {}

bool JournalWriter::is_late() const {
  return store_ != nullptr && store_->waiting_since() < context_.now.run - late_time;
}

StoredTime JournalWriter::stored_time_of(RunTime time) const {
  const std::int64_t ahead_us = std::chrono::floor<microseconds>(time - context_.now.run).count();
  return static_cast<StoredTime>(
      std::max<std::int64_t>(1, static_cast<std::int64_t>(context_.now.stored()) + ahead_us));
}

RunTime JournalWriter::run_time_of(StoredTime time) const {
  const auto ahead_us = static_cast<std::int64_t>(time - context_.now.stored());
  return context_.now.run + microseconds{std::clamp(ahead_us, -horizon_us, horizon_us)};
}

record::Content JournalWriter::write_pieces(const MessageView& message, record::BodyId staged) {
  const MessageMeta& meta = message.meta;
  record::Content content{.topic = message.topic,
                          .published_at = stored_time_of(meta.published_at),
                          .expires = meta.expiry_s.has_value(),
                          .expiry_s = meta.expiry_s.value_or(0),
                          .qos = meta.qos,
                          .retain = meta.retain,
                          .properties_size = static_cast<std::uint32_t>(message.properties.size()),
                          .author = {message.author}};
  if (staged != 0) {
    write(record::UseStaged{staged});
    content.earlier_size = static_cast<std::uint32_t>(message.properties.size() + message.payload.size());
    return content;
  }
  if (message.size() > record::piece_bytes_max) {
    batch().state.reserve(message.size() + message.size() / kib + record::bytes_max);
  }
  record::write_body(content, message.properties, message.payload, body_, *this);
  return content;
}

record::MessageId JournalWriter::write_message(record::Message head, const MessageView& message, BarrierId routed_at,
                                               record::BodyId staged) {
  head.id = last_message_ += config::shards_max;
  head.content = write_pieces(message, staged);
  write(head);
  if (unrouted_.empty() || unrouted_.back().barrier_id < routed_at) {
    unrouted_.push_back({routed_at, 0});
  }
  ++unrouted_.back().count;
  return head.id;
}

void JournalWriter::append(const record::Enqueue& entry) {
  std::ignore = batch();
  appended_.add(entry);
  ++records_written_;
  if (++appended_in_turn_ == appended_in_turn_max) {
    health_ = std::max(health_, StoreHealth::behind);
  }
  if (appended_.bytes().size() >= record::append_bytes_max) {
    end_append();
  }
}

std::uint64_t JournalWriter::ask(decltype(StoreQuery::what) what, BatchSeq needs) {
  follow_applied();
  batch().is_awaited = true;
  batch().queries.push_back(
      {++last_token_, std::move(what), needs <= applied_.mark ? applied_.journal_bytes : UINT64_MAX});
  return last_token_;
}

void JournalWriter::follow_applied() {
  const StoreStats store = store_->stats();
  if (next_applied_.journal_bytes <= store.journal_bytes - store.unapplied_bytes) {
    applied_ = std::exchange(next_applied_, {durable_, store.journal_bytes});
  }
}

bool JournalWriter::refresh_durable() {
  const BatchSeq before = std::exchange(durable_, store_->durable_batch(context_.self));
  if (durable_ != before) {
    follow_applied();
  }
  return durable_ != before;
}

StoreBatch& JournalWriter::open_batch() {
  batch_ = std::make_unique<StoreBatch>();
  batch_->shard = context_.self;
  batch_->state.reserve(last_state_bytes_);
  batch_->readings.reserve(last_readings_bytes_);
  return *batch_;
}

void JournalWriter::submit_batch() {
  end_append();
  batch_->mark = ++submitted_;
  batch_->submitted_at = context_.now.run;
  last_state_bytes_ = std::min(batch_->state.size(), guess_bytes_max);
  last_readings_bytes_ = std::min(batch_->readings.size(), guess_bytes_max);
  store_->submit(std::move(batch_));
}

void JournalWriter::write_routed() {
  std::uint32_t count = 0;
  while (!unrouted_.empty() && unrouted_.front().barrier_id <= processed_) {
    count += unrouted_.pop_front().count;
  }
  if (count != 0) {
    write(record::Routed{last_routed_ + config::shards_max, count, config::shards_max});
    last_routed_ += std::uint64_t{count} * config::shards_max;
  }
}

}  // namespace ternmq::broker
