#include "net/host/stack.hpp"

#include "net/host/autoconfig.hpp"
#include "net/host/dhcp_client.hpp"
#include "net/host/dialer.hpp"
#include "net/tcp/tcp.hpp"

namespace ternmq::net {
namespace {
constexpr int echoes_per_second = 100;
constexpr std::uint16_t mtu_max = 9000;

std::uint16_t largest_mtu(const Settings& settings) {
  return settings.card_mtu >= mtu_min ? std::min(settings.card_mtu, mtu_max) : mtu_max;
}

bool can_use_ipv6(const Settings& settings) {
  return settings.ipv6 && largest_mtu(settings) >= mtu_min6 && (settings.mtu == 0 || settings.mtu >= mtu_min6);
}

Flow flow_of(const IpPacket& packet) {
  return {packet.header.from, load16(packet.payload, 0), load16(packet.payload, 2)};
}

}  // namespace

// Hands each frame to its layer.
class Stack::Layers {
 public:
  Layers(const Settings& settings, Nic& nic, StackHandler& handler, LogSink& log)
      : context{.handler = handler, .log = log},
        link(context, nic, settings.is_first),
        tcp(context, link, settings.buffer_bytes_max),
        dialer(context, link, tcp, settings.name_servers, can_use_ipv6(settings)),
        is_first_(settings.is_first),
        uses_ipv6_(can_use_ipv6(settings)),
        mtu_(settings.mtu),
        mtu_max_(largest_mtu(settings)) {
    if (settings.is_first && uses_ipv6_) {
      autoconfig.emplace(context, link, *settings.ipv6);
    } else if (settings.is_first && settings.ipv6) {
      log.print(LogLevel::notice, "IPv6 is off: it needs an MTU of at least {}", mtu_min6);
    }
    if (settings.is_first && settings.uses_dhcp) {
      dhcp.emplace(context, link, settings);
    } else if (!settings.uses_dhcp) {
      apply(settings.fixed);
    }
  }

  void apply(std::optional<Addressing> addressing) {
    if (!addressing) {
      return;
    }
    addressing->mtu = std::clamp(mtu_ != 0 ? mtu_ : addressing->mtu, mtu_min, mtu_max_);
    if (addressing->address != link.addresses().v4.address) {
      tcp.end_all(Scope::ipv4);
    }
    if (*addressing != link.addresses().v4) {
      link.set_addressing(*addressing);
    }
  }

  void apply(Addressing6 addressing) {
    if (!uses_ipv6_) {
      return;
    }
    addressing.mtu = std::clamp(mtu_ != 0 ? mtu_ : addressing.mtu, mtu_min6, mtu_max_);
    const Addressing6& old = link.addresses().v6;
    if (addressing.link_local != old.link_local) {
      tcp.end_all(Scope::link_local);
    }
    if (addressing.address != old.address) {
      tcp.end_all(Scope::ipv6);
    }
    if (addressing != old) {
      link.set_addressing(addressing);
    }
  }

  [[nodiscard]] std::optional<Fault> receive(const IncomingFrame& frame) {
    const auto ethernet = parse_ethernet(frame.bytes);
    if (!ethernet) {
      return ethernet.error();
    }
    if (ethernet->to != link.capabilities().mac && ethernet->to != broadcast_mac &&
        (ethernet->type != EtherType::ipv6 || !is_group_mac(ethernet->to))) {
      return Fault::not_for_us;
    }
    if (ethernet->type == EtherType::ipv4) {
      const auto packet = parse_ip(ethernet->payload);
      return packet ? receive_ip(*packet, frame.checksum_is_trusted) : packet.error();
    }
    if (ethernet->type == EtherType::ipv6 && uses_ipv6_) {
      const auto packet = parse_ip6(ethernet->payload);
      if (packet && packet->header.protocol == Protocol::icmp6) {
        return receive_icmp6(*packet, ethernet->from);
      }
      return packet ? receive_ip(*packet, frame.checksum_is_trusted) : packet.error();
    }
    if (ethernet->type != EtherType::arp) {
      return Fault::unknown_protocol;
    }
    const auto arp = parse_arp(ethernet->payload);
    if (!arp) {
      return arp.error();
    }
    link.receive(*arp);
    return std::nullopt;
  }

  Context context;
  Link link;
  Tcp tcp;
  Dialer dialer;
  std::optional<DhcpClient> dhcp;
  std::optional<Autoconfig> autoconfig;

 private:
  std::optional<Fault> receive_ip(const IpPacket& packet, bool checksum_is_trusted) {
    if (packet.header.protocol == Protocol::udp) {
      return receive_udp(packet, checksum_is_trusted);
    }
    if (const std::optional<Fault> fault = check_addresses(packet.header)) {
      return fault;
    }
    if (is_icmp(packet.header)) {
      return has_sound_checksum(packet) ? receive_icmp(packet) : Fault::bad_checksum;
    }
    if (packet.header.protocol != Protocol::tcp) {
      return Fault::unknown_protocol;
    }
    const auto segment = parse_tcp(packet, checksum_is_trusted);
    if (!segment) {
      return segment.error();
    }
    tcp.receive({packet.header.from, segment->from_port, segment->to_port}, *segment);
    return std::nullopt;
  }

  [[nodiscard]] std::optional<Fault> check_addresses(const IpHeader& header) const {
    const Ip own = link.source_for(header.from);
    if (header.to != own || own == Ip{}) {
      return Fault::not_for_us;
    }
    return !is_host(header.from) || header.from == own ? std::optional{Fault::bad_source} : std::nullopt;
  }

  static bool has_sound_checksum(const IpPacket& icmp) {
    return icmp_sum(icmp.header, icmp.payload.size()).add(icmp.payload).finish() == 0;
  }

  // An offer goes to an address that is not ours yet, so DHCP's destination is not checked.
  std::optional<Fault> receive_udp(const IpPacket& packet, bool checksum_is_trusted) {
    const auto datagram = parse_udp(packet, checksum_is_trusted);
    if (!datagram) {
      return datagram.error();
    }
    if (datagram->from_port == dns_port) {
      const std::optional<Fault> fault = check_addresses(packet.header);
      return fault ? fault : dialer.receive_answer(flow_of(packet), datagram->payload);
    }
    if (!dhcp || !packet.header.to.is_v4() || datagram->to_port != dhcp_client_port ||
        datagram->from_port != dhcp_server_port) {
      const bool is_awaited =
          !check_addresses(packet.header) && context.handler.on_datagram(flow_of(packet), datagram->payload);
      return is_awaited ? std::nullopt : std::optional(Fault::not_for_us);
    }
    apply(dhcp->receive(datagram->payload));
    return std::nullopt;
  }

  // Routers and neighbours also send to multicast groups, and their source's scope may differ from the destination's.
  std::optional<Fault> receive_icmp6(const IpPacket& packet, const Mac& sender) {
    const IpHeader& header = packet.header;
    const bool is_ours =
        link.is_own(header.to) || header.to == all_nodes || (autoconfig && autoconfig->hears(header.to));
    if (!is_ours ||
        (header.to.is_group() && sender == link.capabilities().mac)) {  // Some links loop our own multicast back.
      return Fault::not_for_us;
    }
    if (packet.payload.size() < icmp_header_bytes) {
      return Fault::truncated;
    }
    if (!has_sound_checksum(packet)) {
      return Fault::bad_checksum;
    }
    const Control type{packet.payload[0]};
    if (type == Control::neighbour_solicitation || type == Control::neighbour_advertisement) {
      return receive_neighbour_message(packet, sender);
    }
    if (type == Control::router_advertisement || type == Control::group_query) {
      return autoconfig ? autoconfig->receive(packet) : Fault::not_for_us;
    }
    return is_host(header.from) && !link.is_own(header.from) ? receive_icmp(packet) : Fault::bad_source;
  }

  std::optional<Fault> receive_neighbour_message(const IpPacket& packet, const Mac& sender) {
    const std::optional<NeighbourMessage> message = parse_neighbour_message(packet);
    if (!message) {
      return Fault::bad_icmp;
    }
    if (autoconfig && (!message->is_solicitation || packet.header.from == Ip{})) {
      autoconfig->on_claimed(message->target);
    }
    link.receive(*message, packet.header, sender);
    return std::nullopt;
  }

  std::optional<Fault> receive_icmp(const IpPacket& packet) {
    if (is_echo_request(packet)) {
      return answer_echo(packet);
    }
    const auto report = parse_icmp_error(packet);
    if (!report) {
      return report.error();
    }
    if (report->local == packet.header.to &&
        (report->protocol == Protocol::tcp ? tcp.receive(*report) : dialer.receive(*report))) {
      return std::nullopt;
    }
    return report->error_kind == IcmpErrorKind::too_big ? Fault::bad_icmp : Fault::not_for_us;
  }

  std::optional<Fault> answer_echo(const IpPacket& request) {
    const Ip& peer = request.header.from;
    const IpHeader header{request.header.to.is_group() ? link.source_for(peer) : request.header.to, peer,
                          request.header.protocol};
    const std::size_t icmp_at = transport_offset_to(peer);
    if (icmp_at + request.payload.size() > ethernet_header_bytes + link.mtu_to(peer)) {
      return Fault::bad_icmp;
    }
    if (is_first_ && header.from != Ip{} && echoes_.allows(context)) {
      std::array<std::uint8_t, transport_offset6 + icmp_header_bytes> room{};
      write_echo_reply(room.data(), header, request.payload);
      const Bytes data = request.payload.subspan(icmp_header_bytes);
      link.send({.ip = header,
                 .headers = {room.data(), icmp_at + icmp_header_bytes},
                 .payload = {&data, data.empty() ? 0U : 1U}},
                IfRingIsFull::keep);
    }
    return std::nullopt;
  }

  bool is_first_;
  bool uses_ipv6_;
  std::uint16_t mtu_;
  std::uint16_t mtu_max_;
  ReplyLimit echoes_{echoes_per_second};
};

Destination destination_of(Bytes frame) {
  const auto ethernet = parse_ethernet(frame);
  if (ethernet && ethernet->type == EtherType::arp) {
    // A busy link is full of ARP requests, and each would wake every CPU.
    const auto arp = parse_arp(ethernet->payload);
    const bool is_news = arp && (!arp->is_request || arp->sender == arp->target);
    return {.kind = is_news ? Destination::Kind::every : Destination::Kind::first};
  }
  if (!ethernet || (ethernet->type != EtherType::ipv4 && ethernet->type != EtherType::ipv6)) {
    return {};
  }
  const auto packet = ethernet->type == EtherType::ipv4 ? parse_ip(ethernet->payload) : parse_ip6(ethernet->payload);
  if (!packet || packet->payload.size() < udp_header_bytes) {
    return {};
  }
  const Protocol protocol = packet->header.protocol;
  if (protocol == Protocol::tcp || (protocol == Protocol::udp && load16(packet->payload, 0) == dns_port)) {
    return {Destination::Kind::flow, flow_of(*packet)};
  }
  if (!is_icmp(packet->header)) {
    return {};
  }
  if (protocol == Protocol::icmp6 && Control{packet->payload[0]} == Control::neighbour_advertisement) {
    return {.kind = Destination::Kind::every};
  }
  const auto report = parse_icmp_error(*packet);
  return report ? Destination{Destination::Kind::flow, report->flow} : Destination{};
}

Stack::Stack(const Settings& settings, Nic& nic, StackHandler& handler, LogSink& log)
    : layers_(std::make_unique<Layers>(settings, nic, handler, log)) {}

Stack::~Stack() = default;

void Stack::begin_turn(RunTime now) { layers_->context.now = now; }

void Stack::receive(const IncomingFrame& frame) {
  ++layers_->context.counters.frames_received;
  if (const std::optional<Fault> fault = layers_->receive(frame)) {
    layers_->context.drop(*fault);
  }
}

void Stack::advance() {
  if (layers_->dhcp) {
    layers_->apply(layers_->dhcp->advance());
  }
  if (layers_->autoconfig && layers_->autoconfig->next_deadline() <= layers_->context.now) {
    layers_->apply(layers_->autoconfig->advance());
  }
  layers_->link.advance();
  layers_->dialer.advance();
  layers_->tcp.advance();
}

RunTime Stack::flush() {
  layers_->link.flush();
  layers_->tcp.flush();
  const RunTime due = std::min({layers_->link.next_deadline(), layers_->tcp.next_deadline(),
                                layers_->dhcp ? layers_->dhcp->next_deadline() : never, layers_->dialer.next_deadline(),
                                layers_->autoconfig ? layers_->autoconfig->next_deadline() : never});
  return std::max(due, layers_->context.now);
}

bool Stack::awaits_ring() const { return layers_->link.awaits_ring(); }
const Addresses& Stack::addresses() const { return layers_->link.addresses(); }
std::uint32_t Stack::addresses_version() const { return layers_->link.version(); }
void Stack::set_addressing(const Addressing6& addressing) { layers_->apply(addressing); }
void Stack::set_addressing(const Addressing& addressing) { layers_->apply(addressing); }
const Counters& Stack::counters() const { return layers_->context.counters; }

void Stack::dial(DialTag tag, std::string_view host, std::uint16_t port) {
  layers_->dialer.dial(tag, host, port, Protocol::tcp);
}

void Stack::resolve(DialTag tag, std::string_view host, std::uint16_t port) {
  layers_->dialer.dial(tag, host, port, Protocol::udp);
}

void Stack::send_datagram(const Flow& flow, Bytes payload) {
  if (Link& link = layers_->link; link.reaches(flow.remote)) {
    link.send_udp({link.source_for(flow.remote), flow.remote, Protocol::udp},
                  {flow.local_port, flow.remote_port, payload});
  }
}

void Stack::send(Handle handle, Buffer bytes) { layers_->tcp.send(handle, std::move(bytes)); }
void Stack::finish_sending(Handle handle) { layers_->tcp.finish_sending(handle); }
void Stack::pause(Handle handle) { layers_->tcp.pause(handle); }
void Stack::resume(Handle handle) { layers_->tcp.resume(handle); }
void Stack::close(Handle handle) { layers_->tcp.close(handle); }
void Stack::detach(Handle handle) { layers_->tcp.detach(handle); }

Handle Stack::adopt(std::unique_ptr<MovingConnection> connection, Tag tag) {
  return layers_->tcp.adopt(std::move(connection), tag);
}

}  // namespace ternmq::net
