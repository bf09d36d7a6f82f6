#include "broker/ipc/shard_channel.hpp"

namespace ternmq::broker {

static_assert(large_message_bytes <= UINT16_MAX && batch_bytes / sizeof(Letter) < UINT16_MAX, "must fit a header");
static_assert(std::is_trivially_copyable_v<Batch::Header>);

Post::Post(Commons& commons, Machine& machine, Journal& journal, BlockPool& pool, ShardIndex self)
    : commons_(commons),
      machine_(machine),
      journal_(journal),
      pool_(pool),
      self_(self),
      outboxes_(commons.shard_count * lane_count) {}

void Post::send(ShardIndex to, Letter letter, Lane lane) {
  // A large message fills its batch, so that a ring never holds more than a few of them.
  const bool is_large = std::holds_alternative<letter::LargeMessage>(letter);
  open_batch(to, lane).letters.push_back(std::move(letter));
  add_weight(to, lane, is_large ? batch_bytes : sizeof(Letter));
}

void Post::send_small_message(ShardIndex to, const Forwarded& forwarded, const MessageView& message) {
  Batch& batch = open_batch(to, Lane::data);
  const Batch::Header header{.forwarded = forwarded,
                             .facts = message.facts,
                             .letters_before = static_cast<std::uint16_t>(batch.letters.size()),
                             .topic_size = static_cast<std::uint16_t>(message.topic.size()),
                             .properties_size = static_cast<std::uint16_t>(message.properties.size()),
                             .payload_size = static_cast<std::uint16_t>(message.payload.size()),
                             .author_size = static_cast<std::uint16_t>(message.author.size())};
  const std::size_t bytes = sizeof(header) + message.size() + message.author.size();
  if (batch.messages.empty()) {
    batch.messages.reserve(outbox(to, Lane::data).last_bytes);
  }
  std::uint8_t* at = batch.messages.extend(bytes);
  std::memcpy(at, &header, sizeof(header));
  message.copy_to(at + sizeof(header));
  add_weight(to, Lane::data, bytes);
}

Batch& Post::open_batch(ShardIndex to, Lane lane) {
  std::unique_ptr<Batch>& batch = outbox(to, lane).open;
  if (batch == nullptr) {
    batch = std::make_unique<Batch>();
    batch->messages.rebind(&pool_);
    unsent_to_.set(to, true);
  }
  return *batch;
}

void Post::add_weight(ShardIndex to, Lane lane, std::size_t weight) {
  Outbox& box = outbox(to, lane);
  box.open->weight += weight;
  if (box.open->weight >= batch_bytes) {
    box.waiting.push_back(std::move(box.open));
    ++waiting_batches_;
    hand_over(to, lane);
  }
}

bool Post::hand_over(ShardIndex to, Lane lane) {
  Outbox& box = outbox(to, lane);
  Link& link = commons_.link(self_, to, lane);
  const auto has_batch = [&] { return !box.waiting.empty() || box.open != nullptr; };
  if (!has_batch()) {
    return true;
  }
  if (to != self_) {  // What the receiver writes because of a letter then follows what led to that letter.
    journal_.submit();
  }
  while (has_batch() && !link.ring.full()) {
    waiting_batches_ -= box.waiting.empty() ? 0U : 1U;
    std::unique_ptr<Batch> batch = box.waiting.empty() ? std::move(box.open) : box.waiting.pop_front();
    box.last_bytes = batch->messages.size();
    batch->messages.rebind(nullptr);
    link.ring.push(std::move(batch));
  }
  if (has_batch()) {
    link.sender_needs_room.store(true);
  }
  ring(to);
  return !has_batch();
}

void Post::flush() {
  ShardSet(unsent_to_).for_each([&](ShardIndex to) {
    const bool control_is_out = hand_over(to, Lane::control);
    unsent_to_.set(to, !hand_over(to, Lane::data) || !control_is_out);
  });
}

std::unique_ptr<Batch> Post::take_batch(ShardIndex from, Lane lane) {
  Link& link = commons_.link(from, self_, lane);
  std::unique_ptr<Batch> batch = link.ring.pop();
  if (batch == nullptr) {
    return nullptr;
  }
  batch->messages.rebind(&pool_);
  if (link.sender_needs_room.load()) {
    link.sender_needs_room.store(false);
    ring(from);
  }
  return batch;
}

void Post::ring(ShardIndex shard) {
  std::atomic<bool>& is_asleep = commons_.doorbell(shard).is_asleep;
  if (is_asleep.load() && is_asleep.exchange(false)) {
    machine_.wake(shard);
  }
}

bool Post::has_mail_from(ShardIndex shard) {
  return !commons_.link(shard, self_, Lane::control).ring.empty() ||
         !commons_.link(shard, self_, Lane::data).ring.empty();
}

bool Post::has_work() {
  for (ShardIndex shard = 0; shard < commons_.shard_count; ++shard) {
    if (has_mail_from(shard)) {
      return true;
    }
    for (const Lane lane : {Lane::control, Lane::data}) {
      const Outbox& box = outbox(shard, lane);
      if (!box.waiting.empty() || box.open != nullptr) {
        Link& link = commons_.link(self_, shard, lane);
        link.sender_needs_room.store(true);
        if (!link.ring.full()) {
          return true;
        }
      }
    }
  }
  return false;
}

bool Post::begin_sleep() {
  commons_.doorbell(self_).is_asleep.store(true);
  if (has_work()) {
    end_sleep();
    return false;
  }
  return true;
}

}  // namespace ternmq::broker
