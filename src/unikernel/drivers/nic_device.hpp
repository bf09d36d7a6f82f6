// The interface of a NIC driver, and the functions that find and open NICs.
#pragma once
#include <expected>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "net/link/nic.hpp"
#include "unikernel/bus/hardware.hpp"

namespace ternmq::unikernel {

// Used by only one CPU.
class ReceiveQueue : Pinned {
 public:
  virtual ~ReceiveQueue() = default;

  [[nodiscard]] virtual bool has_frame() const = 0;
  // The frame is borrowed until the next call of this or `refill`.
  virtual std::optional<net::IncomingFrame> next() = 0;
  // Returns the buffers of the frames already read to the device.
  virtual void refill() = 0;

  // Asks for an interrupt when the next frame arrives. False if one is already waiting.
  [[nodiscard]] virtual bool ask_for_interrupt() = 0;
  virtual void decline_interrupts() = 0;
};

// Safe to use from any CPU, because a NIC can have fewer queues than the machine has CPUs.
class TransmitQueue : Pinned {
 public:
  virtual ~TransmitQueue() = default;

  // False if there is no room.
  [[nodiscard]] virtual bool add(const net::OutgoingFrame& frame) = 0;
  virtual void send_added() = 0;
};

// Its driver fills in the members.
class NicDevice : Pinned {
 public:
  virtual ~NicDevice() = default;

  // The NIC's largest MTU, or the one that the host advises, or 0 if unknown.
  [[nodiscard]] virtual std::uint16_t mtu() const = 0;
  [[nodiscard]] virtual bool has_link() const = 0;
  [[nodiscard]] std::string describe() const;

  // Null for a CPU that has none.
  [[nodiscard]] ReceiveQueue* receive_queue(std::uint32_t cpu) {
    return cpu < receiving.size() ? receiving[cpu].get() : nullptr;
  }
  [[nodiscard]] TransmitQueue& transmit_queue(std::uint32_t cpu) { return *transmitting[cpu % transmitting.size()]; }

  std::string_view model;
  net::Nic::Capabilities facts;
  bool can_interrupt = false;
  std::vector<std::unique_ptr<ReceiveQueue>> receiving;
  std::vector<std::unique_ptr<TransmitQueue>> transmitting;
};

// The error text continues the sentence "the network card ...".
using OpenedNic = std::expected<std::unique_ptr<NicDevice>, std::string_view>;

struct FoundNic {
  std::string place;
  // Opens it with queues for up to `cpus` CPUs. The buffers take about `memory_bytes`.
  std::function<OpenedNic(std::uint32_t cpus, std::size_t memory_bytes)> open;
};

// The NICs that have a driver, with the virtio ones first.
[[nodiscard]] std::vector<FoundNic> find_nics(const Hardware& hardware);
[[nodiscard]] std::string describe_missing_nic(const Hardware& hardware);

[[nodiscard]] OpenedNic open_virtio_nic(const VirtioLocation& place, std::uint32_t cpus, std::size_t memory_bytes);
[[nodiscard]] bool is_e1000(const PciFunction& function);
[[nodiscard]] OpenedNic open_e1000(const PciFunction& function, std::size_t memory_bytes);

}  // namespace ternmq::unikernel
