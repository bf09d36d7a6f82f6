// A split virtqueue (virtio 1.2, section 2.7), laid out as legacy devices need it too.
#pragma once
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "base/bytes.hpp"
#include "base/pinned.hpp"
#include "unikernel/bus/registers.hpp"

namespace ternmq::unikernel {

// For one CPU at a time. What the device returns is checked against a private copy of what it was given.
class Virtqueue : Pinned {
 public:
  struct Piece {
    MutableBytes bytes;  // In DMA memory.
    bool device_writes = false;
  };

  struct Done {
    std::uint32_t token;
    std::uint32_t written_bytes;  // At most what the chain had room for.
  };

  // The size is a power of two.
  Virtqueue(std::uint16_t index, std::uint16_t size, bool has_event_indices);

  [[nodiscard]] std::uint64_t descriptors_address() const;
  [[nodiscard]] std::uint64_t available_ring_address() const;
  [[nodiscard]] std::uint64_t used_ring_address() const;
  [[nodiscard]] std::uint16_t size() const { return size_; }
  // A virtio-mmio device has a 32-bit doorbell, and keeps its interrupt line raised until that is acknowledged.
  void set_doorbell(Registers doorbell, std::optional<Registers> acknowledgement = {}) {
    doorbell_ = doorbell;
    acknowledgement_ = acknowledgement;
  }

  [[nodiscard]] std::size_t room() const { return free_count_; }
  // There must be room for the pieces. The device sees them after `publish`.
  void offer(std::span<const Piece> pieces, std::uint32_t token);
  // True if the device must be notified with `ring`.
  [[nodiscard]] bool publish();
  // Notifies the device, which costs a VM exit. Any CPU may call it at any time.
  void ring() const {
    acknowledgement_ ? doorbell_.write<std::uint32_t>(0, index_) : doorbell_.write<std::uint16_t>(0, index_);
  }

  [[nodiscard]] bool has_done() const;
  std::optional<Done> take_done();
  // Sleeps for up to three seconds, so use it only at boot.
  [[nodiscard]] bool await_done() const;

  // Asks for an interrupt at the next completion. False if one is there already.
  [[nodiscard]] bool ask_for_interrupt();
  void decline_interrupts();

 private:
  struct Descriptor {
    std::uint64_t address;
    std::uint32_t bytes;
    std::uint16_t flags;
    std::uint16_t next;
  };

  struct UsedElement {
    std::uint32_t head;
    std::uint32_t written_bytes;
  };

  // The last three fields are used only in the head of a chain.
  struct Slot {
    std::uint16_t next = 0;
    std::uint16_t chain_length = 0;
    std::uint32_t token = 0;
    std::uint32_t writable_bytes = 0;
  };

  // Both rings begin with flags and an index, and end with the other side's event index.
  static constexpr std::size_t flags_word = 0;
  static constexpr std::size_t index_word = 1;
  static constexpr std::size_t first_entry_word = 2;

  std::uint16_t index_;
  std::uint16_t size_;
  bool has_event_indices_;
  Registers doorbell_;
  std::optional<Registers> acknowledgement_;
  Descriptor* descriptors_;
  std::uint16_t* available_ring_;
  std::uint16_t* used_ring_;
  std::vector<Slot> slots_;
  std::uint16_t first_free_ = 0;
  std::uint16_t free_count_;
  std::uint16_t offered_ = 0;
  std::uint16_t published_ = 0;
  std::uint16_t taken_ = 0;
};

}  // namespace ternmq::unikernel
