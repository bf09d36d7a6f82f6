// Gets IP packets to their next hop: routes, ARP, and the frames that wait for an answer or for the ring.
#pragma once
#include <optional>

#include "base/buffer.hpp"
#include "base/ring_queue.hpp"
#include "net/context.hpp"
#include "net/neighbours.hpp"
#include "net/nic.hpp"
#include "net/wire.hpp"

namespace ternmq::net {

struct OutgoingPacket {
  IpHeader ip;
  MutableBytes headers;  // The link fills the first `transport_offset` bytes.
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
  Link(Context& context, Nic& nic, bool answers_arp)
      : context_(context), nic_(nic), facts_(nic.facts()), answers_arp_(answers_arp) {}

  [[nodiscard]] const Nic::Facts& facts() const { return facts_; }
  [[nodiscard]] const Addressing& addressing() const { return addressing_; }
  void set_addressing(const Addressing& addressing);
  // Nothing if there is no route.
  [[nodiscard]] std::optional<Ipv4> next_hop(Ipv4 to) const;

  // False only if refused. A packet with no route, or with no room to wait, is lost as it could be on the wire.
  bool send(const OutgoingPacket& packet, IfRingIsFull if_full);
  void send_udp(const IpHeader& header, const Datagram& datagram);
  void receive(const Arp& arp);

  void advance();
  // Tries the ring again, with the frames that waited for it.
  void flush();
  [[nodiscard]] bool awaits_ring() const { return ring_is_full_; }
  [[nodiscard]] RunTime next_deadline() const { return std::min(announce_at_, neighbours_.next_deadline()); }

 private:
  struct Waiting {
    Buffer bytes;
    Ipv4 hop{};
    std::uint16_t header_bytes = 0;
    std::uint16_t checksum_start = 0;
    std::uint16_t segment_bytes = 0;
  };

  struct WaitingRoom {
    RingQueue<Waiting> frames;
    std::size_t bytes = 0;
  };

  void ask_for(Ipv4 address) override;
  void on_silent(Ipv4 address, bool is_gateway) override;
  void send_arp(const Mac& to, const Arp& arp);
  [[nodiscard]] bool transmit(const OutgoingFrame& frame);
  void keep(WaitingRoom& room, const OutgoingFrame& frame, Ipv4 hop);
  // Without a MAC the frames are dropped.
  void release(Ipv4 hop, const std::optional<Mac>& mac);

  Context& context_;
  Nic& nic_;
  Nic::Facts facts_;
  bool answers_arp_;
  bool ring_is_full_ = false;
  Addressing addressing_;
  Neighbours neighbours_{*this};
  WaitingRoom for_arp_;
  WaitingRoom for_ring_;
  RunTime announce_at_ = never;
  int announcements_left_ = 0;
};

}  // namespace ternmq::net
