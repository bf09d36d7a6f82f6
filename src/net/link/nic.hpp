// What the stack needs of a network card.
#pragma once
#include <cstdint>
#include <span>

#include "base/bytes.hpp"
#include "base/pinned.hpp"
#include "net/wire/types.hpp"

namespace ternmq::net {

struct IncomingFrame {
  Bytes bytes;                       // From the Ethernet header on. Up to 64 KiB with receive offload.
  bool checksum_is_trusted = false;  // The card says not to verify the TCP or UDP checksum, which may be partial.
};

struct OutgoingFrame {
  Bytes headers;
  std::span<const Bytes> payload;
  // If not zero, the card finishes the TCP checksum from this offset on. The field holds the pseudo-header's sum.
  std::uint16_t checksum_start = 0;
  // If not zero, the card cuts the payload into TCP segments of this size.
  std::uint16_t segment_bytes = 0;
};

class Nic : Pinned {
 public:
  struct Capabilities {
    Mac mac{};
    bool offloads_checksums = false;
    bool offloads_segmentation = false;
    bool offloads_segmentation6 = false;
  };

  virtual ~Nic() = default;
  [[nodiscard]] virtual Capabilities capabilities() const = 0;
  // Copies the frame. False if the ring is full, and then nothing was sent.
  [[nodiscard]] virtual bool transmit(const OutgoingFrame& frame) = 0;
};

}  // namespace ternmq::net
