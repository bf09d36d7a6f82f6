// One io_uring, with the receive buffers that it provides to the kernel.
#pragma once
#include <liburing.h>

#include <cstdint>

#include "base/bytes.hpp"
#include "base/pinned.hpp"
#include "base/time.hpp"

namespace ternmq::host {

class Uring : Pinned {
 public:
  static constexpr unsigned buffer_count = 128;

  ~Uring();

  // Returns an errno, or 0. Any thread may open the ring; the one that then claims it is its only user.
  // The receive buffers take `receive_bytes` in all, but no less than 256 KiB and no more than 8 MiB.
  [[nodiscard]] int open(std::size_t receive_bytes);
  void claim() const;

  // Each of these queues one operation, whose completions carry `tag`.
  void accept(std::uint64_t tag, int listener);
  void receive(std::uint64_t tag, int socket);  // Multishot, into the ring's buffers.
  void send(std::uint64_t tag, int socket, Bytes bytes);
  void read(std::uint64_t tag, int descriptor, std::uint64_t& into);
  void cancel(std::uint64_t tag, std::uint64_t cancelled_tag, int flags);

  void submit() { io_uring_submit(&ring_); }
  // Submits, and waits this long at most for a completion. Duration::max() has no limit.
  void submit_and_wait(Duration timeout);

  [[nodiscard]] unsigned ready_count() const { return io_uring_cq_ready(&ring_); }
  [[nodiscard]] std::uint64_t ready_tag(unsigned index) const { return ready(index).user_data; }

  // Calls `handle(tag, result, is_last, bytes)` for `count` ready completions. The bytes go back to the kernel when it
  // returns.
  template <typename Handle>
  void reap(unsigned count, Handle handle) {
    for (; count > 0; --count) {
      const io_uring_cqe done = ready(0);
      io_uring_cq_advance(&ring_, 1);
      const bool has_buffer = (done.flags & IORING_CQE_F_BUFFER) != 0;
      const auto buffer = static_cast<std::uint16_t>(done.flags >> IORING_CQE_BUFFER_SHIFT);
      handle(done.user_data, done.res, (done.flags & IORING_CQE_F_MORE) == 0,
             has_buffer && done.res > 0 ? Bytes{address_of(buffer), static_cast<std::size_t>(done.res)} : Bytes{});
      if (has_buffer) {
        provide(buffer);
      }
    }
  }

 private:
  static constexpr std::uint16_t buffer_group = 0;
  static constexpr std::size_t table_bytes = 64 * kib;  // A whole page on every architecture.

  [[nodiscard]] std::size_t mapping_bytes() const { return table_bytes + buffer_count * buffer_bytes_; }
  [[nodiscard]] std::uint8_t* address_of(std::uint16_t buffer) const {
    return mapping_ + table_bytes + buffer * buffer_bytes_;
  }
  [[nodiscard]] const io_uring_cqe& ready(unsigned index) const {
    return ring_.cq.cqes[(*ring_.cq.khead + index) & ring_.cq.ring_mask];
  }
  // Prepare the entry before asking for the next.
  io_uring_sqe* next_entry();
  void provide(std::uint16_t buffer);
  [[nodiscard]] int restrict_operations() const;

  io_uring ring_{};
  bool is_open_ = false;
  std::uint8_t* mapping_ = nullptr;  // The table of provided buffers, then the buffers.
  std::size_t buffer_bytes_ = 0;
  std::uint16_t provided_ = 0;
};

}  // namespace ternmq::host
