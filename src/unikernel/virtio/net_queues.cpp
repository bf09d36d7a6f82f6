#include "unikernel/virtio/net_queues.hpp"

#include <algorithm>
#include <mutex>

#include "net/wire/wire.hpp"
#include "unikernel/bus/dma.hpp"

namespace ternmq::unikernel {
namespace {

// Virtio 1.2, 5.1.6. A legacy device that does not merge buffers has no last field.
struct Header {
  std::uint8_t flags;
  std::uint8_t segmentation;
  std::uint16_t headers_bytes;
  std::uint16_t segment_bytes;
  std::uint16_t checksum_start;
  std::uint16_t checksum_offset;
  std::uint16_t buffer_count;
};

constexpr std::uint8_t checksum_is_unfinished = 1;
constexpr std::uint8_t checksum_is_good = 2;
constexpr std::uint8_t as_tcp_over_ipv4 = 1;
constexpr std::uint8_t as_tcp_over_ipv6 = 4;
constexpr std::uint16_t tcp_checksum_offset = 16;

constexpr std::size_t merged_buffer_bytes = 4 * kib;
constexpr std::size_t whole_buffer_bytes = 9 * kib;  // For the largest MTU.
constexpr std::size_t joined_bytes_max = 65 * kib;

void offer(Virtqueue& queue, const Framing& framing, MutableBytes bytes, bool device_writes, std::uint32_t token) {
  const std::array<Virtqueue::Piece, 2> apart{
      {{bytes.first(framing.header_bytes), device_writes}, {bytes.subspan(framing.header_bytes), device_writes}}};
  const std::array<Virtqueue::Piece, 1> together{{{bytes, device_writes}}};
  framing.header_has_own_descriptor ? queue.offer(apart, token) : queue.offer(together, token);
}

}  // namespace

VirtioReceiveQueue::VirtioReceiveQueue(std::unique_ptr<Virtqueue> queue, Framing framing, std::size_t memory_bytes)
    : queue_(std::move(queue)),
      framing_(framing),
      buffer_bytes_(framing.merges_buffers ? merged_buffer_bytes : whole_buffer_bytes) {
  framing_.header_has_own_descriptor = framing.header_has_own_descriptor && !framing.merges_buffers;
  const std::size_t count =
      std::min(memory_bytes / buffer_bytes_, queue_->room() / (framing_.header_has_own_descriptor ? 2 : 1));
  memory_ = take_dma_memory(count * buffer_bytes_);
  for (std::uint32_t index = 0; index < count; ++index) {
    spent_.push_back(index);
  }
  joined_.reserve(joined_bytes_max);
}

Bytes VirtioReceiveQueue::take_buffer(Virtqueue::Done done) {
  spent_.push_back(done.token);
  return buffer(done.token).first(done.written_bytes);
}

// Buffers are reused in order, so a frame's next part usually follows it in memory and needs no copy.
Bytes VirtioReceiveQueue::join(Bytes frame, Bytes more) {
  if (frame.size() + more.size() > joined_bytes_max) {
    return frame;  // The stack will count it as truncated.
  }
  if (frame.data() + frame.size() == more.data()) {
    return {frame.data(), frame.size() + more.size()};
  }
  if (frame.data() != joined_.data()) {
    joined_.assign(frame.begin(), frame.end());
  }
  joined_.insert(joined_.end(), more.begin(), more.end());
  return joined_;
}

std::optional<net::IncomingFrame> VirtioReceiveQueue::next() {
  const auto first = queue_->take_done();
  if (!first) {
    return std::nullopt;
  }
  const Bytes bytes = take_buffer(*first);
  if (bytes.size() < framing_.header_bytes) {
    return net::IncomingFrame{};
  }
  Header header{};
  std::memcpy(&header, bytes.data(), framing_.header_bytes);
  Bytes frame = bytes.subspan(framing_.header_bytes);
  // The device returns all of a frame's buffers at once.
  for (unsigned count = 1; framing_.merges_buffers && count < header.buffer_count && queue_->has_done(); ++count) {
    frame = join(frame, take_buffer(*queue_->take_done()));
  }
  return net::IncomingFrame{frame, (header.flags & (checksum_is_unfinished | checksum_is_good)) != 0};
}

void VirtioReceiveQueue::refill() {
  for (const std::uint32_t index : spent_) {
    offer(*queue_, framing_, buffer(index), true, index);
  }
  spent_.clear();
  if (queue_->publish()) {
    queue_->ring();
  }
}

VirtioTransmitQueue::VirtioTransmitQueue(std::unique_ptr<Virtqueue> queue, Framing framing, std::size_t memory_bytes)
    : queue_(std::move(queue)),
      framing_(framing),
      memory_(take_dma_memory(memory_bytes)),
      sent_(queue_->room() / (framing.header_has_own_descriptor ? 2 : 1)) {}

void VirtioTransmitQueue::reclaim() {
  while (const auto done = queue_->take_done()) {
    sent_[done->token].is_done = true;
  }
  for (; first_sent_ != next_sent_ && sent_[first_sent_ % sent_.size()].is_done; ++first_sent_) {
    used_begin_ = sent_[first_sent_ % sent_.size()].end;
  }
  if (first_sent_ == next_sent_) {  // The start of the memory is the likeliest to be cached.
    used_begin_ = used_end_ = 0;
  }
  queue_->decline_interrupts();
}

std::optional<std::size_t> VirtioTransmitQueue::find_room(std::size_t bytes) const {
  const std::size_t before_edge = memory_.size() - used_end_ % memory_.size();
  const std::size_t begin = bytes <= before_edge ? used_end_ : used_end_ + before_edge;
  const bool fits = begin + bytes - used_begin_ <= memory_.size() && next_sent_ - first_sent_ < sent_.size();
  return fits ? std::optional(begin) : std::nullopt;
}

bool VirtioTransmitQueue::add(const net::OutgoingFrame& frame) {
  std::size_t bytes = framing_.header_bytes + frame.headers.size();
  for (const Bytes piece : frame.payload) {
    bytes += piece.size();
  }
  const std::scoped_lock guard(lock_);
  if (queue_->has_done()) {
    reclaim();
  }
  const std::size_t padded_bytes = (bytes + 63) / 64 * 64;
  const auto begin = find_room(padded_bytes);
  if (!begin) {
    return false;
  }
  const bool is_cut = frame.segment_bytes != 0;
  const bool is_unfinished = frame.checksum_start != 0;
  const std::uint8_t cut_as = frame.checksum_start == net::transport_offset6 ? as_tcp_over_ipv6 : as_tcp_over_ipv4;
  const Header header{.flags = is_unfinished ? checksum_is_unfinished : std::uint8_t{0},
                      .segmentation = is_cut ? cut_as : std::uint8_t{0},
                      .headers_bytes = static_cast<std::uint16_t>(is_cut ? frame.headers.size() : 0),
                      .segment_bytes = frame.segment_bytes,
                      .checksum_start = frame.checksum_start,
                      .checksum_offset = is_unfinished ? tcp_checksum_offset : std::uint16_t{0}};
  const MutableBytes place = memory_.subspan(*begin % memory_.size(), bytes);
  std::memcpy(place.data(), &header, sizeof(header));
  std::uint8_t* at = copy_bytes(place.data() + framing_.header_bytes, frame.headers);
  for (const Bytes piece : frame.payload) {
    at = copy_bytes(at, piece);
  }
  const auto token = static_cast<std::uint32_t>(next_sent_++ % sent_.size());
  used_end_ = *begin + padded_bytes;
  sent_[token] = {.end = used_end_};
  offer(*queue_, framing_, place, false, token);
  return true;
}

void VirtioTransmitQueue::send_added() {
  std::unique_lock guard(lock_);
  const bool device_sleeps = queue_->publish();
  guard.unlock();
  if (device_sleeps) {
    queue_->ring();
  }
}

}  // namespace ternmq::unikernel
