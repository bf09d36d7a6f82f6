// The receive and transmit queues of a virtio network card, with their buffers.
#pragma once
#include <memory>
#include <optional>
#include <vector>

#include "unikernel/drivers/nic_device.hpp"
#include "unikernel/sys/spin_lock.hpp"
#include "unikernel/virtio/virtqueue.hpp"

namespace ternmq::unikernel {

// The layout of frames in buffers, which depends on the negotiated features.
struct Framing {
  std::size_t header_bytes;
  bool header_has_own_descriptor;  // For a legacy device without VIRTIO_F_ANY_LAYOUT.
  bool merges_buffers;
};

class VirtioReceiveQueue final : public ReceiveQueue {
 public:
  VirtioReceiveQueue(std::unique_ptr<Virtqueue> queue, Framing framing, std::size_t memory_bytes);

  [[nodiscard]] bool has_frame() const override { return queue_->has_done(); }
  std::optional<net::IncomingFrame> next() override;
  void refill() override;
  bool ask_for_interrupt() override { return queue_->ask_for_interrupt(); }
  void decline_interrupts() override { queue_->decline_interrupts(); }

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

class VirtioTransmitQueue final : public TransmitQueue {
 public:
  VirtioTransmitQueue(std::unique_ptr<Virtqueue> queue, Framing framing, std::size_t memory_bytes);

  bool add(const net::OutgoingFrame& frame) override;
  void send_added() override;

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
  // A ring buffer of frames. The positions only increase, and are taken modulo its size.
  MutableBytes memory_;
  std::size_t used_begin_ = 0;
  std::size_t used_end_ = 0;
  std::vector<Sent> sent_;
  std::size_t first_sent_ = 0;
  std::size_t next_sent_ = 0;
};

}  // namespace ternmq::unikernel
