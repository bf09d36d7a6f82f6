#include "unikernel/virtio/request_queue.hpp"

#include "unikernel/bus/dma.hpp"

namespace ternmq::unikernel {
namespace {

constexpr std::size_t head_at = disk_piece_bytes_max;
constexpr std::size_t answer_at = head_at + 256;

}  // namespace

std::unique_ptr<RequestQueue> RequestQueue::open(VirtioDevice& device, std::uint16_t index, Fibers& fibers) {
  auto queue = device.make_queue(index, 0);
  if (queue == nullptr || queue->room() < 3) {
    return nullptr;
  }
  device.start();
  return std::make_unique<RequestQueue>(std::move(queue), device.can_interrupt(), fibers);
}

RequestQueue::RequestQueue(std::unique_ptr<Virtqueue> queue, bool can_interrupt, Fibers& fibers)
    : queue_(std::move(queue)),
      can_interrupt_(can_interrupt),
      fibers_(fibers),
      memory_(take_dma_memory(answer_at + 256)) {}

bool RequestQueue::await_answer() {
  if (!await_disk(fibers_, can_interrupt_, [this] { return !queue_->ask_for_interrupt(); })) {
    return false;
  }
  is_busy_ = false;
  return queue_->take_done().has_value();
}

storage::Outcome<> RequestQueue::run(const Request& request) {
  if (is_busy_ && !await_answer()) {
    return storage::fail("the disk does not answer");
  }
  const MutableBytes head = memory_.subspan(head_at, request.head.size());
  const MutableBytes data = memory_.first(request.out.size() + request.in.size());
  const MutableBytes answer = memory_.subspan(answer_at, request.answer.size());
  copy_bytes(head.data(), request.head);
  copy_bytes(data.data(), request.out);
  std::ranges::fill(answer, 0xFF);
  std::array<Virtqueue::Piece, 3> pieces{{{head}, {data, !request.in.empty()}, {answer, true}}};
  if (data.empty() || (request.answer_comes_first && !request.in.empty())) {
    std::swap(pieces[1], pieces[2]);
  }
  queue_->offer(std::span(pieces).first(data.empty() ? 2 : 3), 0);
  is_busy_ = true;
  if (queue_->publish()) {
    queue_->ring();
  }
  if (!await_answer()) {
    return storage::fail("the disk does not answer");
  }
  copy_bytes(request.answer.data(), answer);
  copy_bytes(request.in.data(), data.first(request.in.size()));
  return {};
}

}  // namespace ternmq::unikernel
