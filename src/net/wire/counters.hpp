// What one stack has counted.
#pragma once
#include <array>
#include <cstdint>
#include <utility>

namespace ternmq::net {

// Why a frame that came in was dropped.
enum class Fault : std::uint8_t {
  truncated,
  not_for_us,
  unknown_protocol,
  bad_arp,
  bad_ip_header,
  bad_ip_checksum,
  fragment,
  bad_source,
  bad_checksum,
  bad_icmp,
  bad_tcp_header,
  bad_dhcp,
  bad_dns,
};

struct Counters {
  std::array<std::uint64_t, std::to_underlying(Fault::bad_dns) + 1> faults{};
  std::uint64_t frames_received = 0;
  std::uint64_t frames_sent = 0;
  std::uint64_t ring_refusals = 0;    // The transmit ring was full.
  std::uint64_t frames_unsent = 0;    // No route, no ARP answer, or no room to wait.
  std::uint64_t replies_limited = 0;  // Resets, ping replies and challenges that a rate limit held back.

  std::uint64_t accepted = 0;
  std::uint64_t dialed = 0;
  std::uint64_t ignored = 0;  // Segments of refused clients.
  std::uint64_t cookies_sent = 0;
  std::uint64_t cookies_accepted = 0;
  std::uint64_t resets_sent = 0;
  std::uint64_t resets_received = 0;
  std::uint64_t segments_rejected = 0;  // An implausible number, or a wrong cookie.
  std::uint64_t segments_out_of_order = 0;
  std::uint64_t segments_without_room = 0;
  std::uint64_t retransmissions = 0;
  std::uint64_t recoveries = 0;
  std::uint64_t timeouts = 0;
  std::uint64_t recoveries_undone = 0;  // Timeouts too.
  std::uint64_t tail_probes = 0;
  std::uint64_t window_probes = 0;
  std::uint64_t mtu_reductions = 0;
  std::uint64_t given_up = 0;  // Connections reset at a time limit,
  std::uint64_t evicted = 0;   // and for memory.

  // These are gauges.
  std::uint64_t connections = 0;  // Includes half-open, orphaned and TIME-WAIT ones.
  std::uint64_t half_open = 0;
  std::uint64_t orphans = 0;  // Closed by the handler, and not yet by the peer.
  std::uint64_t buffered_bytes = 0;

  [[nodiscard]] std::uint64_t dropped(Fault fault) const { return faults[std::to_underlying(fault)]; }
};

}  // namespace ternmq::net
