// Sends IP packets to their next hop: routes, neighbours, and the frames that wait for a MAC address or for the
// transmit ring.
#pragma once
#include <optional>

#include "base/buffer.hpp"
#include "base/containers/ring_queue.hpp"
#include "net/link/context.hpp"
#include "net/link/neighbours.hpp"
#include "net/link/nic.hpp"
#include "net/wire/discovery_wire.hpp"
#include "net/wire/wire.hpp"

namespace ternmq::net {

struct OutgoingPacket {
  IpHeader ip;
  MutableBytes headers;  // The link fills in the Ethernet and IP headers.
  std::span<const Bytes> payload;
  std::uint16_t checksum_start = 0;
  std::uint16_t segment_bytes = 0;
};

inline std::size_t size_of(std::span<const Bytes> pieces) {
  std::size_t size = 0;
  for (const Bytes piece : pieces) {
    size += piece.size();
  }
  return size;
}

enum class IfRingIsFull : std::uint8_t { refuse, keep };

class Link : Neighbours::Listener {
 public:
  Link(Context& context, Nic& nic, bool is_first)
      : context_(context), nic_(nic), capabilities_(nic.capabilities()), is_first_(is_first) {}

  [[nodiscard]] const Nic::Capabilities& capabilities() const { return capabilities_; }
  [[nodiscard]] const Addresses& addresses() const { return own_; }
  // Increases whenever the addresses change.
  [[nodiscard]] std::uint32_t version() const { return version_; }
  void set_addressing(const Addressing& addressing);
  void set_addressing(const Addressing6& addressing);

  [[nodiscard]] Ip source_for(const Ip& peer) const { return own_.own(peer.scope()); }
  [[nodiscard]] bool is_own(const Ip& address) const { return address != Ip{} && address == source_for(address); }
  [[nodiscard]] std::uint16_t mtu_to(const Ip& peer) const { return peer.is_v4() ? own_.v4.mtu : mtu6(); }
  // Nothing if there is no route.
  [[nodiscard]] std::optional<Ip> next_hop(const Ip& to) const {
    return to.is_v4() ? next_hop4(to.v4()) : next_hop6(to);
  }
  [[nodiscard]] bool reaches(const Ip& peer) const { return source_for(peer) != Ip{} && next_hop(peer); }
  [[nodiscard]] bool is_silent(const Ip& gateway) const { return neighbours_.is_silent(gateway); }

  // False only if the ring is full and `if_full` is `refuse`. A packet with no route, or no room in the queue, is
  // dropped.
  bool send(const OutgoingPacket& packet, IfRingIsFull if_full);
  void send_udp(const IpHeader& header, const Datagram& datagram);
  void receive(const Arp& arp);
  // Only a sender that `concerns_us` gets a new entry.
  void learn(const Ip& address, const Mac& mac, bool concerns_us);

  // In link_discovery.cpp. Sends to the packet's multicast group, or to the MAC address if one is given.
  void send_control(const ControlPacket& packet, const std::optional<Mac>& card = std::nullopt);
  void receive(const NeighbourMessage& message, const IpHeader& header, const Mac& sender);

  void advance();
  // Tries the ring again, with the frames that waited for it.
  void flush();
  [[nodiscard]] bool awaits_ring() const { return ring_is_full_; }
  [[nodiscard]] RunTime next_deadline() const { return std::min(announce_at_, neighbours_.next_deadline()); }

 private:
  struct Waiting {
    Buffer bytes;
    Ip hop;
    std::uint16_t header_bytes = 0;
    std::uint16_t checksum_start = 0;
    std::uint16_t segment_bytes = 0;
  };

  struct FrameQueue {
    RingQueue<Waiting> frames;
    std::size_t bytes = 0;
  };

  [[nodiscard]] std::optional<Ip> next_hop4(Ipv4 to) const;
  [[nodiscard]] std::optional<Ip> next_hop6(const Ip& to) const;
  [[nodiscard]] std::uint16_t mtu6() const;
  void follow_gateways();
  void drop_waiting(bool is_v4);
  void solicit(const Ip& address);
  void warn_of_address_conflict(const Ip& address);
  void ask_for(const Ip& address) override;
  void on_silent(const Ip& address, bool is_gateway) override;
  void send_arp(const Mac& to, const Arp& arp);
  void transmit_or_keep(const OutgoingFrame& frame);
  [[nodiscard]] bool transmit(const OutgoingFrame& frame);
  void keep(FrameQueue& room, const OutgoingFrame& frame, const Ip& hop = {});
  // Without a MAC the frames are dropped.
  void release(const Ip& hop, const std::optional<Mac>& mac);

  Context& context_;
  Nic& nic_;
  Nic::Capabilities capabilities_;
  bool is_first_;
  bool ring_is_full_ = false;
  Addresses own_;
  std::uint32_t version_ = 0;
  Neighbours neighbours_{*this};
  FrameQueue for_neighbour_;
  FrameQueue for_ring_;
  RunTime announce_at_ = never;
  int announcements_left_ = 0;
};

}  // namespace ternmq::net
