// All that a shard needs of the machine that it runs on.
#pragma once
#include <cstdint>
#include <functional>
#include <string>

#include "base/buffer.hpp"
#include "base/containers/slab.hpp"
#include "base/pinned.hpp"

namespace ternmq {

namespace broker {
struct Connection;
}

using ConnectionId = Id<broker::Connection>;
using ShardIndex = std::uint32_t;
using ListenerIndex = std::uint16_t;

// A handle for a stream. It is valid on one shard, until it is closed or detached.
enum class Socket : std::uint32_t {};
// A stream on its way to another shard: a descriptor on Linux.
enum class DetachedSocket : std::uint64_t {};
// Identifies one attempt to connect out. The shard chooses it.
enum class DialId : std::uint64_t {};

// One per shard, called on that shard's thread. No call fails, blocks, or calls back into the shard before it
// returns: outcomes arrive later as the shard's `on_...` events.
class Machine : Pinned {
 public:
  virtual ~Machine() = default;

  // Sends all the bytes, then reports `on_sent`. A socket has one send in progress at a time.
  virtual void send(Socket socket, Buffer bytes) = 0;
  // Ends the sending side after what was sent. Receiving goes on.
  virtual void finish_sending(Socket socket) = 0;

  // Bytes that were already on their way can still arrive after a pause.
  virtual void pause(Socket socket) = 0;
  virtual void resume(Socket socket) = 0;

  // Abandons whatever is under way. No event follows.
  virtual void close(Socket socket) = 0;

  // Stops receiving and waits for any send, then reports `on_detached`. Until then the socket may still be closed.
  virtual void detach(Socket socket) = 0;
  // Starts receiving on a stream that another shard detached.
  virtual Socket adopt(DetachedSocket socket, ConnectionId connection) = 0;

  // Resolves the host and connects, within 30 seconds. Reports `on_dialed` or `on_dial_failed`. `source` is the local
  // address to connect from, or empty for any.
  virtual void dial(DialId id, const std::string& host, std::uint16_t port, const std::string& source) = 0;

  struct Memory {
    std::size_t total_bytes = SIZE_MAX;
    std::size_t used_bytes = 0;
  };
  // The whole broker's memory limit and usage. Called for each read, so it must be fast.
  [[nodiscard]] virtual Memory memory() const { return {}; }

  // Runs a password hash without blocking the shard, and wakes the shard afterwards. A shard has one such job at a
  // time. A machine with simulated time may finish the job before returning.
  virtual void run_in_background(const std::function<void()>& job) { job(); }

  // Wakes another shard. If that one is awake, its next sleep returns at once.
  virtual void wake(ShardIndex shard) = 0;
};

}  // namespace ternmq
