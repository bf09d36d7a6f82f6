// A disk's virtqueue, which runs one request at a time through its own DMA buffer.
#pragma once
#include "unikernel/drivers/disk_drivers.hpp"
#include "unikernel/virtio/virtio_device.hpp"

namespace ternmq::unikernel {

class RequestQueue : Pinned {
 public:
  struct Request {
    Bytes head;
    Bytes out;        // Data to write,
    MutableBytes in;  // or room for data to read, but not both.
    MutableBytes answer;
    bool answer_comes_first = false;  // The device writes `answer` before `in`.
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
  bool is_busy_ = false;  // Stays set after a timeout, since the device may still use the buffer.
};

}  // namespace ternmq::unikernel
