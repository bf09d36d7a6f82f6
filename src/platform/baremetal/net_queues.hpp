// The receive and transmit queues of a virtio network card, with their buffers.
#pragma once
#include <memory>
#include <optional>
#include <vector>

#include "net/nic.hpp"
#include "platform/baremetal/spin_lock.hpp"
#include "platform/baremetal/virtqueue.hpp"

namespace ternmq::metal {

// How frames lie in buffers, by the features that were agreed.
struct Framing {
  std::size_t header_bytes;
  bool header_stands_apart;  // An old legacy device wants it in a descriptor of its own.
  bool merges_buffers;
};

// For one CPU.
class ReceiveQueue : Pinned {
 public:
  ReceiveQueue(std::unique_ptr<Virtqueue> queue, Framing framing, std::size_t memory_bytes);

  // The frame is borrowed until the next call of either method.
  std::optional<net::IncomingFrame> next();
  // Gives the device the buffers that have been read.
  void refill();

  [[nodiscard]] Virtqueue& queue() { return *queue_; }

 private:
  MutableBytes buffer(std::uint32_t index) { return memory_.subspan(index * buffer_bytes_, buffer_bytes_); }
  Bytes take_buffer(Virtqueue::Done done);
  Bytes join(Bytes frame, Bytes more);

  std::unique_ptr<Virtqueue> queue_;
  Framing framing_;
  std::size_t buffer_bytes_;
  MutableBytes memory_;
  std::vector<std::uint32_t> spent_;
  std::vector<std::uint8_t> joined_;
};

// For any CPU: a card can have fewer queues than the machine has CPUs.
class TransmitQueue : Pinned {
 public:
  TransmitQueue(std::unique_ptr<Virtqueue> queue, Framing framing, std::size_t memory_bytes);

  // False if there is no room.
  [[nodiscard]] bool add(const net::OutgoingFrame& frame);
  void send_added();

 private:
  struct Sent {
    std::size_t end = 0;
    bool is_done = false;
  };

  void reclaim();
  std::optional<std::size_t> find_room(std::size_t bytes) const;

  SpinLock lock_;
  std::unique_ptr<Virtqueue> queue_;
  Framing framing_;
  // Frames follow each other round this. The positions only grow.
  MutableBytes memory_;
  std::size_t used_begin_ = 0;
  std::size_t used_end_ = 0;
  std::vector<Sent> sent_;
  std::size_t first_sent_ = 0;
  std::size_t next_sent_ = 0;
};

}  // namespace ternmq::metal
