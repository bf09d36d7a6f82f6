#include "daemon/io/uring.hpp"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <vector>

#include "base/assert.hpp"

namespace ternmq::host {

Uring::~Uring() {
  if (is_open_) {
    io_uring_queue_exit(&ring_);
  }
  if (mapping_ != nullptr) {
    munmap(mapping_, mapping_bytes());
  }
}

int Uring::open(std::size_t receive_bytes) {
  buffer_bytes_ = std::clamp(std::bit_floor(receive_bytes / buffer_count), 2 * kib, 64 * kib);
  // A kernel that knows these flags is 6.1 or later, and so has multishot receive.
  io_uring_params parameters{.cq_entries = 4096,
                             .flags = IORING_SETUP_SINGLE_ISSUER | IORING_SETUP_DEFER_TASKRUN |
                                      IORING_SETUP_R_DISABLED | IORING_SETUP_SUBMIT_ALL | IORING_SETUP_CQSIZE};
  if (const int result = io_uring_queue_init_params(512, &ring_, &parameters); result < 0) {
    return -result;
  }
  is_open_ = true;
  void* const mapping = mmap(nullptr, mapping_bytes(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) {
    return errno;
  }
  mapping_ = static_cast<std::uint8_t*>(mapping);
  io_uring_buf_reg table{
      .ring_addr = reinterpret_cast<std::uintptr_t>(mapping), .ring_entries = buffer_count, .bgid = buffer_group};
  if (const int result = io_uring_register_buf_ring(&ring_, &table, 0); result < 0) {
    return -result;
  }
  for (std::uint16_t buffer = 0; buffer < buffer_count; ++buffer) {
    provide(buffer);
  }
  return restrict_operations();
}

// Operations submitted through io_uring bypass seccomp, so the ring needs its own allow list.
int Uring::restrict_operations() const {
  std::vector<io_uring_restriction> allowed;
  for (const std::uint8_t operation :
       {IORING_OP_ACCEPT, IORING_OP_ASYNC_CANCEL, IORING_OP_READ, IORING_OP_RECV, IORING_OP_SEND}) {
    allowed.push_back({.opcode = IORING_RESTRICTION_SQE_OP, .sqe_op = operation});
  }
  allowed.push_back({.opcode = IORING_RESTRICTION_SQE_FLAGS_ALLOWED, .sqe_flags = IOSQE_BUFFER_SELECT});
  const long result =
      syscall(SYS_io_uring_register, ring_.ring_fd, IORING_REGISTER_RESTRICTIONS, allowed.data(), allowed.size());
  return result == 0 ? 0 : errno;
}

void Uring::claim() const {
  // liburing 2.3 declares a function for this, but does not export it.
  TERNMQ_ASSERT(syscall(SYS_io_uring_register, ring_.ring_fd, IORING_REGISTER_ENABLE_RINGS, nullptr, 0) == 0);
}

// By hand, because some kernel headers lay io_uring_buf_ring out wrongly in C++. The first entry's spare field is the
// tail.
void Uring::provide(std::uint16_t buffer) {
  auto* const table = reinterpret_cast<io_uring_buf*>(mapping_);
  io_uring_buf& entry = table[provided_ % buffer_count];
  entry.addr = reinterpret_cast<std::uintptr_t>(address_of(buffer));
  entry.len = static_cast<std::uint32_t>(buffer_bytes_);
  entry.bid = buffer;
  std::atomic_ref(table->resv).store(++provided_, std::memory_order_release);
}

io_uring_sqe* Uring::next_entry() {
  io_uring_sqe* entry = io_uring_get_sqe(&ring_);
  for (; entry == nullptr; entry = io_uring_get_sqe(&ring_)) {
    io_uring_submit(&ring_);
  }
  return entry;
}

void Uring::accept(std::uint64_t tag, int listener) {
  io_uring_sqe* const entry = next_entry();
  io_uring_prep_accept(entry, listener, nullptr, nullptr, SOCK_CLOEXEC);
  entry->user_data = tag;
}

void Uring::receive(std::uint64_t tag, int socket) {
  io_uring_sqe* const entry = next_entry();
  io_uring_prep_recv_multishot(entry, socket, nullptr, 0, 0);
  entry->flags |= IOSQE_BUFFER_SELECT;
  entry->buf_group = buffer_group;
  entry->user_data = tag;
}

void Uring::send(std::uint64_t tag, int socket, Bytes bytes) {
  io_uring_sqe* const entry = next_entry();
  io_uring_prep_send(entry, socket, bytes.data(), bytes.size(), MSG_NOSIGNAL);
  entry->user_data = tag;
}

void Uring::read(std::uint64_t tag, int descriptor, std::uint64_t& into) {
  io_uring_sqe* const entry = next_entry();
  io_uring_prep_read(entry, descriptor, &into, sizeof(into), 0);
  entry->user_data = tag;
}

void Uring::cancel(std::uint64_t tag, std::uint64_t cancelled_tag, int flags) {
  io_uring_sqe* const entry = next_entry();
  io_uring_prep_cancel64(entry, cancelled_tag, flags);
  entry->user_data = tag;
}

void Uring::submit_and_wait(Duration timeout) {
  int result = 0;
  if (timeout <= Duration::zero()) {
    result = io_uring_submit_and_get_events(&ring_);
  } else if (timeout == Duration::max()) {
    result = io_uring_submit_and_wait(&ring_, 1);
  } else {
    const auto whole = std::chrono::floor<std::chrono::seconds>(timeout);
    __kernel_timespec limit{whole.count(), (timeout - whole).count()};
    io_uring_cqe* first = nullptr;
    result = io_uring_submit_and_wait_timeout(&ring_, &first, 1, &limit, nullptr);
  }
  TERNMQ_ASSERT(result >= 0 || result == -ETIME || result == -EINTR || result == -EAGAIN || result == -EBUSY ||
                result == -ENOMEM);
}

}  // namespace ternmq::host
