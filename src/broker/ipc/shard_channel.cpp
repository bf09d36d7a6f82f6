#include "broker/ipc/shard_channel.hpp"

namespace ternmq::broker {

static_assert(large_message_bytes <= UINT16_MAX && batch_bytes / sizeof(ShardMessage) < UINT16_MAX,
              "must fit a header");
static_assert(std::is_trivially_copyable_v<Batch::Header>);

ShardChannel::ShardChannel(SharedState& shared, Machine& machine, JournalWriter& journal, BlockPool& pool,
                           ShardIndex self)
    : shared_(shared),
      machine_(machine),
      journal_(journal),
      pool_(pool),
      self_(self),
      outboxes_(shared.shard_count * lane_count) {}

void ShardChannel::send(ShardIndex to, ShardMessage item, Lane lane) {
  // A large message fills its batch, so that a ring never holds more than a few of them.
  const bool is_large = std::holds_alternative<msg::LargeMessage>(item);
  open_batch(to, lane).items.push_back(std::move(item));
  add_weight(to, lane, is_large ? batch_bytes : sizeof(ShardMessage));
}

void ShardChannel::send_small_message(ShardIndex to, const Forwarded& forwarded, const MessageView& message) {
  Batch& batch = open_batch(to, Lane::data);
  const Batch::Header header{.forwarded = forwarded,
                             .meta = message.meta,
                             .items_before = static_cast<std::uint16_t>(batch.items.size()),
                             .topic_size = static_cast<std::uint16_t>(message.topic.size()),
                             .properties_size = static_cast<std::uint16_t>(message.properties.size()),
                             .payload_size = static_cast<std::uint16_t>(message.payload.size()),
                             .author_size = static_cast<std::uint32_t>(message.author.size())};
  const std::size_t bytes = sizeof(header) + message.size() + message.author.size();
  if (batch.messages.empty()) {
    batch.messages.reserve(outbox(to, Lane::data).last_bytes);
  }
  std::uint8_t* at = batch.messages.extend(bytes);
  std::memcpy(at, &header, sizeof(header));
  message.copy_to(at + sizeof(header));
  add_weight(to, Lane::data, bytes);
}

Batch& ShardChannel::open_batch(ShardIndex to, Lane lane) {
  std::unique_ptr<Batch>& batch = outbox(to, lane).open;
  if (batch == nullptr) {
    batch = std::make_unique<Batch>();
    batch->messages.rebind(&pool_);
    unsent_to_.set(to, true);
  }
  return *batch;
}

void ShardChannel::add_weight(ShardIndex to, Lane lane, std::size_t weight) {
  Outbox& box = outbox(to, lane);
  box.open->weight += weight;
  if (box.open->weight >= batch_bytes) {
    box.waiting.push_back(std::move(box.open));
    ++waiting_batches_;
    hand_over(to, lane);
  }
}

bool ShardChannel::hand_over(ShardIndex to, Lane lane) {
  Outbox& box = outbox(to, lane);
  LaneRing& lane_ring = shared_.lane_ring(self_, to, lane);
  const auto has_batch = [&] { return !box.waiting.empty() || box.open != nullptr; };
  if (!has_batch()) {
    return true;
  }
  // Submit first, so that this shard's records precede any that the receiver writes in response.
  if (to != self_) {
    journal_.submit();
  }
  while (has_batch() && !lane_ring.ring.full()) {
    waiting_batches_ -= box.waiting.empty() ? 0U : 1U;
    std::unique_ptr<Batch> batch = box.waiting.empty() ? std::move(box.open) : box.waiting.pop_front();
    box.last_bytes = batch->messages.size();
    batch->messages.rebind(nullptr);
    lane_ring.ring.push(std::move(batch));
  }
  if (has_batch()) {
    lane_ring.sender_needs_room.store(true);
  }
  note_sender(self_, to);
  wake_if_asleep(to);
  return !has_batch();
}

// Call it after the push. The receiver clears the bit before it reads the rings, so it misses no batch.
void ShardChannel::note_sender(ShardIndex from, ShardIndex to) {
  shared_.wake_flag(to).senders.fetch_or(std::uint64_t{1} << from);
}

ShardSet ShardChannel::take_senders() {
  std::atomic<std::uint64_t>& senders = shared_.wake_flag(self_).senders;
  return ShardSet{senders.load() == 0 ? 0 : senders.exchange(0)};
}

void ShardChannel::flush() {
  ShardSet(unsent_to_).for_each([&](ShardIndex to) {
    const bool control_is_out = hand_over(to, Lane::control);
    unsent_to_.set(to, !hand_over(to, Lane::data) || !control_is_out);
  });
}

std::unique_ptr<Batch> ShardChannel::take_batch(ShardIndex from, Lane lane) {
  LaneRing& lane_ring = shared_.lane_ring(from, self_, lane);
  std::unique_ptr<Batch> batch = lane_ring.ring.pop();
  if (batch == nullptr) {
    return nullptr;
  }
  batch->messages.rebind(&pool_);
  if (lane_ring.sender_needs_room.load()) {
    lane_ring.sender_needs_room.store(false);
    wake_if_asleep(from);
  }
  return batch;
}

void ShardChannel::wake_if_asleep(ShardIndex shard) {
  std::atomic<bool>& is_asleep = shared_.wake_flag(shard).is_asleep;
  if (is_asleep.load() && is_asleep.exchange(false)) {
    machine_.wake(shard);
  }
}

bool ShardChannel::has_input_from(ShardIndex shard) {
  return !shared_.lane_ring(shard, self_, Lane::control).ring.empty() ||
         !shared_.lane_ring(shard, self_, Lane::data).ring.empty();
}

bool ShardChannel::has_work() {
  bool can_send = false;
  unsent_to_.for_each([&](ShardIndex shard) {
    for (const Lane lane : {Lane::control, Lane::data}) {
      const Outbox& box = outbox(shard, lane);
      if (!box.waiting.empty() || box.open != nullptr) {
        LaneRing& lane_ring = shared_.lane_ring(self_, shard, lane);
        lane_ring.sender_needs_room.store(true);
        can_send = can_send || !lane_ring.ring.full();
      }
    }
  });
  return can_send || shared_.wake_flag(self_).senders.load() != 0;
}

bool ShardChannel::begin_sleep() {
  shared_.wake_flag(self_).is_asleep.store(true);
  if (has_work()) {
    end_sleep();
    return false;
  }
  return true;
}

}  // namespace ternmq::broker
