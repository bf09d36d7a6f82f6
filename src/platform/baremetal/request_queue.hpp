// A disk's virtqueue, used for one request at a time through memory of its own.
#pragma once
#include "platform/baremetal/fibers.hpp"
#include "platform/baremetal/virtio_device.hpp"
#include "storage/block_device.hpp"

namespace ternmq::metal {

class RequestQueue : Pinned {
 public:
  static constexpr std::size_t data_bytes_max = 256 * kib;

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

// Calls `transfer(offset, piece)` for pieces of at most `bytes_max`.
template <typename Span, typename Transfer>
storage::Outcome<> in_pieces(std::uint64_t offset, Span bytes, std::size_t bytes_max, Transfer transfer) {
  for (std::size_t done = 0; done < bytes.size(); done += bytes_max) {
    TERNMQ_TRY(transfer(offset + done, bytes.subspan(done, std::min(bytes_max, bytes.size() - done))));
  }
  return {};
}

}  // namespace ternmq::metal
