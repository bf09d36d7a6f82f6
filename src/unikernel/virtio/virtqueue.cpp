#include "unikernel/virtio/virtqueue.hpp"

#include <algorithm>
#include <atomic>
#include <utility>

#include "base/assert.hpp"
#include "unikernel/bus/dma.hpp"
#include "unikernel/sys/kernel.hpp"

namespace ternmq::unikernel {
namespace {

constexpr std::uint16_t continues = 1;
constexpr std::uint16_t written_by_device = 2;
constexpr std::uint16_t suppress_notifications = 1;

std::uint16_t load(std::uint16_t& word) { return std::atomic_ref(word).load(std::memory_order_acquire); }
void store(std::uint16_t& word, std::uint16_t value) { std::atomic_ref(word).store(value, std::memory_order_release); }

}  // namespace

Virtqueue::Virtqueue(std::uint16_t index, std::uint16_t size, bool has_event_indices)
    : index_(index), size_(size), has_event_indices_(has_event_indices), slots_(size), free_count_(size) {
  const std::size_t available_at = size * sizeof(Descriptor);
  const std::size_t used_at = (available_at + 2 * (3 + size) + abi::page_bytes - 1) / abi::page_bytes * abi::page_bytes;
  const MutableBytes memory = take_dma_memory(used_at + 6 + size * sizeof(UsedElement));
  descriptors_ = reinterpret_cast<Descriptor*>(memory.data());
  available_ring_ = reinterpret_cast<std::uint16_t*>(&memory[available_at]);
  used_ring_ = reinterpret_cast<std::uint16_t*>(&memory[used_at]);
  for (std::uint16_t slot = 0; slot < size; ++slot) {
    slots_[slot].next = slot + 1;
  }
  decline_interrupts();
}

std::uint64_t Virtqueue::descriptors_address() const { return physical_address(descriptors_); }
std::uint64_t Virtqueue::available_ring_address() const { return physical_address(available_ring_); }
std::uint64_t Virtqueue::used_ring_address() const { return physical_address(used_ring_); }

void Virtqueue::offer(std::span<const Piece> pieces, std::uint32_t token) {
  TERNMQ_ASSERT(pieces.size() <= free_count_);
  Slot& head = slots_[first_free_];
  head = {.next = head.next, .chain_length = static_cast<std::uint16_t>(pieces.size()), .token = token};
  available_ring_[first_entry_word + (offered_++ & (size_ - 1))] = first_free_;
  free_count_ -= head.chain_length;
  for (const Piece& piece : pieces) {
    const auto bytes = static_cast<std::uint32_t>(piece.bytes.size());
    const int flags = (&piece != &pieces.back() ? continues : 0) | (piece.device_writes ? written_by_device : 0);
    const std::uint16_t next = slots_[first_free_].next;
    descriptors_[first_free_] = {physical_address(piece.bytes.data()), bytes, static_cast<std::uint16_t>(flags), next};
    head.writable_bytes += piece.device_writes ? bytes : 0;
    first_free_ = next;
  }
}

bool Virtqueue::publish() {
  const auto fresh = static_cast<std::uint16_t>(offered_ - published_);
  if (fresh == 0) {
    return false;
  }
  published_ = offered_;
  store(available_ring_[index_word], offered_);
  std::atomic_thread_fence(std::memory_order_seq_cst);
  if (!has_event_indices_) {
    return (load(used_ring_[flags_word]) & suppress_notifications) == 0;
  }
  const std::uint16_t awaited = load(used_ring_[first_entry_word + size_ * sizeof(UsedElement) / 2]);
  return static_cast<std::uint16_t>(offered_ - awaited - 1) < fresh;
}

bool Virtqueue::has_done() const { return load(used_ring_[index_word]) != taken_; }

std::optional<Virtqueue::Done> Virtqueue::take_done() {
  if (!has_done()) {
    return std::nullopt;
  }
  const volatile UsedElement& entry =
      reinterpret_cast<UsedElement*>(used_ring_ + first_entry_word)[taken_++ & (size_ - 1)];
  const std::uint32_t head_index = entry.head;
  if (head_index >= size_ || slots_[head_index].chain_length == 0) {
    kernel::fail("a virtio device returned a buffer that it did not have");
  }
  Slot& head = slots_[head_index];
  Slot* last = &head;
  for (std::uint16_t i = 1; i < head.chain_length; ++i) {
    last = &slots_[last->next];
  }
  last->next = first_free_;
  first_free_ = static_cast<std::uint16_t>(head_index);
  free_count_ += std::exchange(head.chain_length, 0);
  return Done{head.token, std::min(std::uint32_t{entry.written_bytes}, head.writable_bytes)};
}

bool Virtqueue::await_done() const {
  return await_at_boot(std::chrono::seconds{3}, [this] { return has_done(); });
}

bool Virtqueue::ask_for_interrupt() {
  if (acknowledgement_) {
    constexpr std::uint32_t both_causes = 3;
    acknowledgement_->write<std::uint32_t>(0, both_causes);
  }
  store(has_event_indices_ ? available_ring_[first_entry_word + size_] : available_ring_[flags_word],
        has_event_indices_ ? taken_ : 0);
  std::atomic_thread_fence(std::memory_order_seq_cst);
  return !has_done();
}

void Virtqueue::decline_interrupts() {
  if (has_event_indices_) {  // The index just behind is reached again only after 65,535 completions.
    store(available_ring_[first_entry_word + size_], taken_ - 1);
  } else {
    store(available_ring_[flags_word], suppress_notifications);
  }
}

}  // namespace ternmq::unikernel
