// Steers each frame to the shard that owns its flow, whichever NIC queue it arrived on.
#pragma once
#include <array>
#include <atomic>
#include <unordered_map>
#include <vector>

#include "base/buffer.hpp"
#include "base/keyed_hash.hpp"
#include "net/link/nic.hpp"
#include "platform/machine.hpp"
#include "unikernel/sys/spin_lock.hpp"

namespace ternmq::unikernel {

// A flow begins on the shard that its hash selects. Only flows that have moved to their session's shard are in a table.
// The argument `self` is the calling shard.
class FlowSteering : Pinned {
 public:
  FlowSteering(std::uint32_t shard_count, const KeyedHash& hash, std::size_t inbox_bytes_max);

  // True if the frame is for the caller. Any other shard that needs it gets a copy in its inbox.
  [[nodiscard]] bool route(ShardIndex self, const net::IncomingFrame& frame);

  // Calls `receive` with each frame that waits and is still the caller's. Returns whether any waited.
  template <typename Receive>
  bool read_inbox(ShardIndex self, Receive receive) {
    Bytes rest = take_inbox(self);
    const bool had_frames = !rest.empty();
    while (!rest.empty()) {
      const net::IncomingFrame frame = take_frame(rest);
      if (is_still_for(self, frame)) {
        receive(frame);
      }
    }
    return had_frames;
  }

  // Whether a flow that the caller opened would get its frames.
  [[nodiscard]] bool may_begin(ShardIndex self, const net::Flow& flow);

  // The flow's frames are buffered from now until `end_move`.
  void begin_move(const net::Flow& flow);
  void end_move(ShardIndex self, const net::Flow& flow);
  void forget(const net::Flow& flow);

  // False if frames are waiting. Otherwise, the next shard to post one is told by `take_sleepers` to wake this shard.
  [[nodiscard]] bool may_sleep(ShardIndex self);
  void end_sleep(ShardIndex self) { mailboxes_[self].is_asleep.store(false, std::memory_order_relaxed); }
  // A bit for each shard to wake.
  [[nodiscard]] std::uint64_t take_sleepers(ShardIndex self) { return std::exchange(mailboxes_[self].sleepers, 0); }

  // Frames dropped because an inbox, or the buffer for moving flows, was full.
  [[nodiscard]] std::uint64_t dropped_frames() const { return dropped_frames_; }

 private:
  using Frames = std::vector<std::uint8_t>;

  struct Hasher {
    const KeyedHash* hash;
    std::size_t operator()(const net::Flow& flow) const noexcept { return net::hash_of(flow, *hash); }
  };

  struct alignas(64) Stripe {
    explicit Stripe(const KeyedHash& hash) : owners(0, Hasher{&hash}) {}

    SpinLock lock;
    std::unordered_map<net::Flow, ShardIndex, Hasher> owners;
    Frames held;
  };

  struct Mailbox {
    alignas(64) SpinLock lock;
    Frames inbox;
    std::atomic<bool> has_frames = false;
    std::atomic<bool> is_asleep = false;
    // Only the owning shard uses the rest.
    alignas(64) Frames being_read;
    std::uint64_t sleepers = 0;
  };

  static net::IncomingFrame take_frame(Bytes& frames);
  void add_frame(Frames& frames, const net::IncomingFrame& frame, std::size_t bytes_max);
  Bytes take_inbox(ShardIndex self);
  void post(ShardIndex self, ShardIndex to, const net::IncomingFrame& frame);
  bool route_flow(ShardIndex self, const net::Flow& flow, const net::IncomingFrame& frame);
  bool is_still_for(ShardIndex self, const net::IncomingFrame& frame);
  Stripe& stripe_of(const net::Flow& flow);
  [[nodiscard]] ShardIndex first_owner(std::uint64_t hash) const;

  KeyedHash hash_;
  std::size_t inbox_bytes_max_;
  std::vector<Mailbox> mailboxes_;
  std::vector<std::unique_ptr<Stripe>> stripes_;
  std::atomic<std::uint64_t> dropped_frames_ = 0;
};

}  // namespace ternmq::unikernel
