// A Machine on Linux, with the event loop that drives its shard.
#pragma once
#include <atomic>
#include <expected>
#include <memory>
#include <span>
#include <string>

#include "broker/shard.hpp"
#include "daemon/io/accept_throttle.hpp"
#include "daemon/io/dialer.hpp"
#include "daemon/os/background_thread.hpp"
#include "daemon/os/memory_use.hpp"
#include "daemon/os/process.hpp"

namespace ternmq::host {

// What the loops of one daemon share.
struct LoopDeps {
  std::span<const Port> ports;
  std::span<const Descriptor> wake_events;  // An eventfd for each shard.
  const std::atomic<bool>& is_stopping;
  LogSink& log;
  Duration gather_time;
  std::size_t memory_bytes;
  std::size_t receive_bytes;  // For one shard's receive buffers.
};

void ring(const Descriptor& wake_event);

class EventLoop : public Machine {
 public:
  EventLoop(const LoopDeps& loop_deps, ShardIndex index)
      : loop_deps_(loop_deps),
        index_(index),
        dialer_(loop_deps.wake_events[index]),
        accept_warnings_(loop_deps.log),
        background_(loop_deps.wake_events[index]) {}

  // Call on the shard's thread. Returns once the shard has stopped and the loop has released all its buffers.
  void run(broker::Shard& shard) {
    take_turns(shard);
    background_.stop();  // Its job uses the shard's Crypto.
  }

  void wake(ShardIndex shard) final { ring(loop_deps_.wake_events[shard]); }
  void dial(DialId id, const std::string& host, std::uint16_t port, const std::string& source) final {
    dialer_.dial(id, host, port, source);
  }
  void run_in_background(const std::function<void()>& job) final { background_.run(job); }
  [[nodiscard]] Memory memory() const final { return {loop_deps_.memory_bytes, allocated_bytes()}; }

 protected:
  virtual void take_turns(broker::Shard& shard) = 0;

  // Whether to stop accepting for `accept_backoff` after this error, because retrying at once would spin.
  bool must_back_off_after(int accept_error);
  static constexpr Duration accept_backoff = std::chrono::milliseconds{250};

  const LoopDeps& loop_deps_;
  ShardIndex index_;
  Dialer dialer_;

 private:
  ThrottledLog accept_warnings_;
  BackgroundThread background_;
};

// The error says why io_uring is not available.
[[nodiscard]] std::expected<std::unique_ptr<EventLoop>, std::string> make_uring_loop(const LoopDeps& loop_deps,
                                                                                     ShardIndex index);
std::unique_ptr<EventLoop> make_asio_loop(const LoopDeps& loop_deps, ShardIndex index);

}  // namespace ternmq::host
