// A disk's virtqueue, used for one request at a time through memory of its own.
#pragma once
#include "unikernel/drivers/disk_drivers.hpp"
#include "unikernel/virtio/virtio_device.hpp"

namespace ternmq::metal {

class RequestQueue : Pinned {
 public:
  struct Request {
    Bytes head;
    Bytes out;        // At most one of `out`
    MutableBytes in;  // and `in`.
    MutableBytes answer;
    bool answer_comes_first = false;  // Of what the device writes.
  };

  // Starts the device. Null if it has no such queue.
  [[nodiscard]] static std::unique_ptr<RequestQueue> open(VirtioDevice& device, std::uint16_t index, Fibers& fibers);
  RequestQueue(std::unique_ptr<Virtqueue> queue, bool can_interrupt, Fibers& fibers);

  // Fails if the device does not answer in time.
  [[nodiscard]] storage::Outcome<> run(const Request& request);

 private:
  [[nodiscard]] bool await_answer();

  std::unique_ptr<Virtqueue> queue_;
  bool can_interrupt_;
  Fibers& fibers_;
  MutableBytes memory_;
  bool is_busy_ = false;  // With a request that timed out, whose memory the device may still use.
};

}  // namespace ternmq::metal
