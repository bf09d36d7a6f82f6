#include "net/stack.hpp"

#include "net/dhcp_client.hpp"
#include "net/tcp.hpp"

namespace ternmq::net {
namespace {
constexpr int echoes_per_second = 100;
constexpr std::uint16_t mtu_max = 9000;
}  // namespace

// Hands each frame to its layer.
class Stack::Layers {
 public:
  Layers(const Settings& settings, Nic& nic, Owner& owner, LogSink& log)
      : context{.owner = owner, .log = log},
        link(context, nic, settings.is_first),
        tcp(context, link, settings.buffer_bytes_max),
        is_first_(settings.is_first),
        mtu_(settings.mtu),
        mtu_max_(settings.card_mtu >= mtu_min ? std::min(settings.card_mtu, mtu_max) : mtu_max) {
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
    if (addressing->address != link.addressing().address) {
      tcp.end_all();
    }
    if (*addressing != link.addressing()) {
      link.set_addressing(*addressing);
    }
  }

  [[nodiscard]] std::optional<Fault> receive(const IncomingFrame& frame) {
    const auto ethernet = parse_ethernet(frame.bytes);
    if (!ethernet) {
      return ethernet.error();
    }
    if (ethernet->to != link.facts().mac && ethernet->to != broadcast_mac) {
      return Fault::not_for_us;
    }
    if (ethernet->type == EtherType::ipv4) {
      const auto packet = parse_ip(ethernet->payload);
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
  std::optional<DhcpClient> dhcp;

 private:
  std::optional<Fault> receive_ip(const IpPacket& packet, bool checksum_is_trusted) {
    if (packet.header.protocol == Protocol::udp) {
      return receive_udp(packet, checksum_is_trusted);
    }
    const Ipv4 own = link.addressing().address;
    if (packet.header.to != own || own == Ipv4{}) {
      return Fault::not_for_us;
    }
    if (!is_host(packet.header.from) || packet.header.from == own) {
      return Fault::bad_source;
    }
    if (packet.header.protocol == Protocol::icmp) {
      return receive_icmp(packet);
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

  // An offer goes to an address that is not ours yet, so the packet's destination is not checked.
  std::optional<Fault> receive_udp(const IpPacket& packet, bool checksum_is_trusted) {
    const auto datagram = parse_udp(packet, checksum_is_trusted);
    if (!datagram) {
      return datagram.error();
    }
    if (!dhcp || datagram->to_port != dhcp_client_port || datagram->from_port != dhcp_server_port) {
      return Fault::not_for_us;
    }
    apply(dhcp->receive(datagram->payload));
    return std::nullopt;
  }

  std::optional<Fault> receive_icmp(const IpPacket& packet) {
    if (Checksum{}.add(packet.payload).finish() != 0) {
      return Fault::bad_checksum;
    }
    if (is_echo_request(packet.payload)) {
      return answer_echo(packet);
    }
    const auto report = parse_too_big(packet.payload);
    if (!report) {
      return report.error();
    }
    if (report->local != packet.header.to || !tcp.receive(*report)) {
      return Fault::bad_icmp;
    }
    return std::nullopt;
  }

  std::optional<Fault> answer_echo(const IpPacket& request) {
    if (ip_header_bytes + request.payload.size() > link.addressing().mtu) {
      return Fault::bad_icmp;
    }
    if (is_first_ && echoes_.allows(context)) {
      std::array<std::uint8_t, transport_offset + icmp_header_bytes> headers{};
      write_echo_reply(headers.data(), request.payload);
      const Bytes data = request.payload.subspan(icmp_header_bytes);
      link.send({.ip = {request.header.to, request.header.from, Protocol::icmp},
                 .headers = headers,
                 .payload = {&data, data.empty() ? 0U : 1U}},
                IfRingIsFull::keep);
    }
    return std::nullopt;
  }

  bool is_first_;
  std::uint16_t mtu_;
  std::uint16_t mtu_max_;
  ReplyLimit echoes_{echoes_per_second};
};

Destination destination_of(Bytes frame) {
  const auto ethernet = parse_ethernet(frame);
  if (ethernet && ethernet->type == EtherType::arp) {
    // A busy link is full of questions, and each would wake every CPU.
    const auto arp = parse_arp(ethernet->payload);
    const bool is_news = arp && (!arp->is_request || arp->sender == arp->target);
    return {.kind = is_news ? Destination::Kind::every : Destination::Kind::first};
  }
  if (!ethernet || ethernet->type != EtherType::ipv4) {
    return {};
  }
  const auto packet = parse_ip(ethernet->payload);
  if (packet && packet->header.protocol == Protocol::tcp && packet->payload.size() >= tcp_header_bytes) {
    return {Destination::Kind::flow, {packet->header.from, load16(packet->payload, 0), load16(packet->payload, 2)}};
  }
  if (packet && packet->header.protocol == Protocol::icmp) {
    if (const auto report = parse_too_big(packet->payload)) {
      return {Destination::Kind::flow, report->flow};
    }
  }
  return {};
}

Stack::Stack(const Settings& settings, Nic& nic, Owner& owner, LogSink& log)
    : layers_(std::make_unique<Layers>(settings, nic, owner, log)) {}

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
  layers_->link.advance();
  layers_->tcp.advance();
}

RunTime Stack::flush() {
  layers_->link.flush();
  layers_->tcp.flush();
  const RunTime due = std::min({layers_->link.next_deadline(), layers_->tcp.next_deadline(),
                                layers_->dhcp ? layers_->dhcp->next_deadline() : never});
  return std::max(due, layers_->context.now);
}

bool Stack::awaits_ring() const { return layers_->link.awaits_ring(); }
const Addressing& Stack::addressing() const { return layers_->link.addressing(); }
void Stack::set_addressing(const Addressing& addressing) { layers_->apply(addressing); }
const Counters& Stack::counters() const { return layers_->context.counters; }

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
