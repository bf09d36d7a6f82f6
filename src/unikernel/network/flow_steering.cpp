#include "unikernel/network/flow_steering.hpp"

#include <bit>
#include <mutex>

#include "net/host/stack.hpp"

namespace ternmq::unikernel {
namespace {

using Kind = net::Destination::Kind;

constexpr ShardIndex moving = UINT32_MAX;
constexpr std::size_t stripe_count = 64;
// A move takes one turn, in which a new connection cannot send much.
constexpr std::size_t held_bytes_max = 128 * kib;

struct FramePrefix {
  std::uint32_t bytes;
  std::uint32_t checksum_is_trusted;
};

}  // namespace

FlowSteering::FlowSteering(std::uint32_t shard_count, const KeyedHash& hash, std::size_t inbox_bytes_max)
    : hash_(hash), inbox_bytes_max_(inbox_bytes_max), mailboxes_(shard_count) {
  while (stripes_.size() < stripe_count) {
    stripes_.push_back(std::make_unique<Stripe>(hash_));
  }
}

FlowSteering::Stripe& FlowSteering::stripe_of(const net::Flow& flow) {
  return *stripes_[net::hash_of(flow, hash_) % stripe_count];
}

ShardIndex FlowSteering::first_owner(std::uint64_t hash) const {
  return static_cast<ShardIndex>((hash >> 32) * mailboxes_.size() >> 32);
}

void FlowSteering::add_frame(Frames& frames, const net::IncomingFrame& frame, std::size_t bytes_max) {
  if (frames.size() + sizeof(FramePrefix) + frame.bytes.size() > bytes_max) {
    ++dropped_frames_;
    return;
  }
  const auto prefix = std::bit_cast<std::array<std::uint8_t, sizeof(FramePrefix)>>(
      FramePrefix{static_cast<std::uint32_t>(frame.bytes.size()), frame.checksum_is_trusted ? 1U : 0U});
  frames.insert(frames.end(), prefix.begin(), prefix.end());
  frames.insert(frames.end(), frame.bytes.begin(), frame.bytes.end());
}

net::IncomingFrame FlowSteering::take_frame(Bytes& frames) {
  FramePrefix prefix{};
  std::memcpy(&prefix, frames.data(), sizeof(prefix));
  const Bytes bytes = frames.subspan(sizeof(prefix), prefix.bytes);
  frames = frames.subspan(sizeof(prefix) + prefix.bytes);
  return {bytes, prefix.checksum_is_trusted != 0};
}

void FlowSteering::post(ShardIndex self, ShardIndex to, const net::IncomingFrame& frame) {
  Mailbox& mailbox = mailboxes_[to];
  const std::scoped_lock guard(mailbox.lock);
  add_frame(mailbox.inbox, frame, inbox_bytes_max_);
  mailbox.has_frames = true;
  if (mailbox.is_asleep && mailbox.is_asleep.exchange(false)) {
    mailboxes_[self].sleepers |= std::uint64_t{1} << to;
  }
}

Bytes FlowSteering::take_inbox(ShardIndex self) {
  Mailbox& mailbox = mailboxes_[self];
  mailbox.being_read.clear();
  if (mailbox.has_frames.load(std::memory_order_relaxed)) {
    const std::scoped_lock guard(mailbox.lock);
    mailbox.inbox.swap(mailbox.being_read);
    mailbox.has_frames = false;
  }
  return mailbox.being_read;
}

bool FlowSteering::may_sleep(ShardIndex self) {
  mailboxes_[self].is_asleep = true;
  return !mailboxes_[self].has_frames;
}

bool FlowSteering::route(ShardIndex self, const net::IncomingFrame& frame) {
  if (mailboxes_.size() == 1) {
    return true;
  }
  const net::Destination destination = net::destination_of(frame.bytes);
  if (destination.kind == Kind::flow) {
    return route_flow(self, destination.flow, frame);
  }
  const std::size_t takers = destination.kind == Kind::every ? mailboxes_.size() : 1;
  for (ShardIndex shard = 0; shard < takers; ++shard) {
    if (shard != self) {
      post(self, shard, frame);
    }
  }
  return self < takers;
}

// The flow may have moved to another shard while the frame waited in the inbox.
bool FlowSteering::is_still_for(ShardIndex self, const net::IncomingFrame& frame) {
  const net::Destination destination = net::destination_of(frame.bytes);
  return destination.kind != Kind::flow || route_flow(self, destination.flow, frame);
}

bool FlowSteering::route_flow(ShardIndex self, const net::Flow& flow, const net::IncomingFrame& frame) {
  const std::uint64_t hash = net::hash_of(flow, hash_);
  Stripe& stripe = *stripes_[hash % stripe_count];
  std::unique_lock guard(stripe.lock);
  const auto found = stripe.owners.find(flow);
  const auto owner = found != stripe.owners.end() ? found->second : first_owner(hash);
  if (owner == moving) {
    add_frame(stripe.held, frame, held_bytes_max);
    return false;
  }
  guard.unlock();
  if (owner != self) {
    post(self, owner, frame);
  }
  return owner == self;
}

bool FlowSteering::may_begin(ShardIndex self, const net::Flow& flow) {
  if (first_owner(net::hash_of(flow, hash_)) != self) {
    return false;
  }
  Stripe& stripe = stripe_of(flow);
  const std::scoped_lock guard(stripe.lock);
  return !stripe.owners.contains(flow);
}

void FlowSteering::begin_move(const net::Flow& flow) {
  Stripe& stripe = stripe_of(flow);
  const std::scoped_lock guard(stripe.lock);
  stripe.owners[flow] = moving;
}

void FlowSteering::end_move(ShardIndex self, const net::Flow& flow) {
  Stripe& stripe = stripe_of(flow);
  const std::scoped_lock guard(stripe.lock);
  stripe.owners[flow] = self;
  const Frames held = std::exchange(stripe.held, {});
  for (Bytes rest = held; !rest.empty();) {
    const net::IncomingFrame frame = take_frame(rest);
    if (net::destination_of(frame.bytes).flow == flow) {
      post(self, self, frame);
    } else {
      add_frame(stripe.held, frame, held_bytes_max);
    }
  }
}

void FlowSteering::forget(const net::Flow& flow) {
  Stripe& stripe = stripe_of(flow);
  const std::scoped_lock guard(stripe.lock);
  stripe.owners.erase(flow);
}

}  // namespace ternmq::unikernel
