#include "net/host.hpp"

#include <algorithm>
#include <stdexcept>

namespace ternmq::net::test {
namespace {

Ip ours_for(const Ip& peer) {
  return Addresses{{.address = our_address}, {.link_local = our_link_local, .address = our_address6}}.own(peer.scope());
}

}  // namespace

Ip any_ip(const std::string& text) { return to_ip(parse_address(text).value()); }
Ipv4 ip(const std::string& text) { return to_ipv4(parse_address(text).value()); }

Settings fixed_settings() {
  return {.uses_dhcp = false, .fixed = Addressing{our_address, 24, {{.gateway = gateway_address}}}};
}

Settings dual_settings() {
  Settings settings = fixed_settings();
  settings.ipv6 = {
      .accepts_router_advertisements = false, .fixed = Prefix{our_address6, 64}, .gateway = gateway_address6};
  return settings;
}

std::string stream(std::size_t offset, std::size_t size) {
  static const std::string cycle = [] {
    std::string bytes(100'003, '\0');  // A prime, so no window or segment size divides it.
    std::ranges::generate(bytes, [random = std::minstd_rand{}]() mutable { return static_cast<char>(random() >> 8); });
    return bytes;
  }();
  std::string bytes;
  while (bytes.size() < size) {
    bytes.append(cycle, (offset + bytes.size()) % cycle.size(), size - bytes.size());
  }
  return bytes;
}

void Host::turn(const std::vector<Frame>& frames) {
  stack.begin_turn(now);
  for (const Frame& frame : frames) {
    stack.receive({frame, trusts_checksums});
  }
  int turns = 0;
  do {
    stack.advance();
    work();
    due = stack.flush();
    if (++turns > 10'000) {
      throw std::logic_error("the stack never rests");
    }
  } while (due <= now);
}

void Host::meet_gateway() {
  turn();
  turn({arp_frame({false, gateway_mac, gateway_address, our_mac, stack.addresses().v4.address})});
  sent.clear();
}

void Host::meet_gateways() {
  wait(1s);
  turn({neighbour_frame(gateway_address6, gateway_mac)});
  meet_gateway();
}

void Host::dial(std::string_view host, std::uint16_t port) {
  dials.emplace_back();
  stack.dial(DialTag{dials.size() - 1}, host, port);
  if (!dials.back().empty()) {
    throw std::logic_error("an event from inside dial");
  }
}

void Host::wait(Duration length) {
  const RunTime end = now + length;
  for (turn(); now < end; turn()) {
    now = std::min(due, end);
  }
}

void Host::send(Stream& stream, std::string_view bytes) {
  Buffer buffer(&pool_);
  buffer.append(to_bytes(bytes));
  stream.is_sending = true;
  stack.send(stream.handle, std::move(buffer));
}

Stream& Host::adopt(std::unique_ptr<MovingConnection> moving) {
  Stream& stream = streams.emplace_back(Stream{.flow = moving->flow()});
  stream.handle = stack.adopt(std::move(moving), Tag{streams.size() - 1});
  return stream;
}

bool Host::transmit(const OutgoingFrame& frame) {
  if (ring_room == 0) {
    return false;
  }
  --ring_room;
  Frame bytes(frame.headers.begin(), frame.headers.end());
  for (const Bytes piece : frame.payload) {
    bytes.insert(bytes.end(), piece.begin(), piece.end());
  }
  const std::size_t wire_bytes = frame.segment_bytes == 0 ? bytes.size() : frame.headers.size() + frame.segment_bytes;
  if (wire_bytes > ethernet_header_bytes + stack.addresses().v4.mtu || bytes.size() > UINT16_MAX ||
      (!offloads_ && (frame.checksum_start != 0 || frame.segment_bytes != 0))) {
    throw std::logic_error("the card cannot send this frame");
  }
  sent.push_back({std::move(bytes), frame.checksum_start, frame.segment_bytes});
  return true;
}

std::optional<Tag> Host::on_accepted(const Flow& flow, Handle handle) {
  if (refuses_late) {
    return std::nullopt;
  }
  streams.push_back({.flow = flow, .handle = handle});
  return Tag{streams.size() - 1};
}

std::optional<Tag> Host::on_dialed(DialTag dial, const Flow& flow, Handle handle) {
  on_dial_failed(dial, "connected");
  return on_accepted(flow, handle);
}

void Host::on_dial_failed(DialTag dial, std::string_view why) {
  if (why.empty() || !std::exchange(dials.at(std::to_underlying(dial)), why).empty()) {
    throw std::logic_error("a dial ended twice, or without a reason");
  }
}

void Host::on_received(Tag tag, Bytes bytes) {
  Stream& stream = stream_of(tag);
  if (stream.ends > 0 || bytes.empty()) {
    throw std::logic_error("bytes after the end, or no bytes");
  }
  stream.received.append(to_text(bytes));
  on_bytes(stream, bytes);
}

void Host::on_sent(Tag tag, bool succeeded) {
  Stream& stream = stream_of(tag);
  if (!std::exchange(stream.is_sending, false)) {
    throw std::logic_error("on_sent without a send");
  }
  ++(succeeded ? stream.sends_done : stream.sends_failed);
}

void Host::on_detached(Tag tag, std::unique_ptr<MovingConnection> connection) {
  stream_of(tag).moving = std::move(connection);
}

// Nobody attacks a test, so any good hash will do.
std::uint64_t Host::keyed_digest(Bytes bytes) {
  return std::hash<std::string>{}(std::to_string(secret).append(to_text(bytes)));
}

void Path::put(const Frame& frame, RunTime now) {
  if (happens(faults.loss)) {
    return;
  }
  for (int copies = happens(faults.duplication) ? 2 : 1; copies > 0; --copies) {
    const Duration extra = happens(faults.reordering) ? faults.delay * static_cast<int>(1 + random_() % 8) / 8 : 0s;
    frames_.emplace(now + faults.delay + extra, frame);
  }
}

std::vector<Frame> Path::take_due(RunTime now) {
  std::vector<Frame> frames;
  while (next_due() <= now) {
    frames.push_back(std::move(frames_.extract(frames_.begin()).mapped()));
  }
  return frames;
}

Frame ip_frame(const IpHeader& header, Bytes payload) {
  Frame frame(transport_offset_to(header.to));
  write_ethernet(frame.data(), our_mac, gateway_mac, header.to.is_v4() ? EtherType::ipv4 : EtherType::ipv6);
  if (header.to.is_group()) {
    put32(put16(frame.data(), 0x3333), header.to.words[3]);
  }
  write_ip(frame.data(), header, payload.size());
  return joined({frame, payload});
}

Frame tcp_frame(const Flow& flow, Segment segment, Ip to) {
  segment.from_port = flow.remote_port;
  segment.to_port = flow.local_port;
  Frame bytes(tcp_header_bytes_max);
  bytes.resize(write_tcp_header(bytes.data(), segment));
  bytes.insert(bytes.end(), segment.payload.begin(), segment.payload.end());
  const IpHeader header{flow.remote, to == Ip{} ? ours_for(flow.remote) : to, Protocol::tcp};
  put16(&bytes[tcp_checksum_offset], pseudo_header_sum(header, bytes.size()).add(bytes).finish());
  return ip_frame(header, bytes);
}

Frame udp_frame(const Flow& flow, Bytes payload) {
  const IpHeader header{flow.remote, ours_for(flow.remote), Protocol::udp};
  Frame frame = ip_frame(header, joined({Frame(udp_header_bytes), payload}));
  write_udp(frame.data(), header, {flow.remote_port, flow.local_port, payload});
  return frame;
}

Frame arp_frame(const Arp& arp) {
  Frame frame(arp_frame_bytes);
  write_ethernet(frame.data(), arp.is_request ? broadcast_mac : our_mac, arp.sender_mac, EtherType::arp);
  write_arp(frame.data(), arp);
  return frame;
}

Frame icmp_frame(const Ip& from, Frame message, Ip to, std::uint8_t hop_limit) {
  const IpHeader header{from, to == Ip{} ? ours_for(from) : to, from.is_v4() ? Protocol::icmp : Protocol::icmp6,
                        hop_limit};
  put16(&message.at(2), icmp_sum(header, message.size()).add(message).finish());
  return ip_frame(header, message);
}

Frame error_frame(const Frame& ours, std::uint8_t type, std::uint8_t code, std::uint32_t value) {
  const IpHeader header = ip_of(ours).header;
  Frame head{type, code, 0, 0, 0, 0, 0, 0};
  put32(&head[4], value);
  const Bytes quoted = Bytes{ours}.first(transport_offset_to(header.to) + 8).subspan(ethernet_header_bytes);
  return header.to.is_v4() ? icmp_frame(gateway_address, joined({head, quoted}))
                           : icmp_frame(gateway_address6, joined({head, quoted}), header.from);
}

Frame too_big_frame(const Frame& ours, std::uint16_t mtu) {
  return ip_of(ours).header.to.is_v4() ? error_frame(ours, 3, 4, mtu) : error_frame(ours, 2, 0, mtu);
}

Frame neighbour_frame(const Ip& address, const Mac& mac, std::uint8_t flags) {
  const Frame message = joined({Frame{136, 0, 0, 0, flags, 0, 0, 0}, to_address(address).bytes, Frame{2, 1}, mac});
  return icmp_frame(address, message, (flags & 0x40) != 0 ? Ip{} : any_ip("ff02::1"), 255);
}

IpPacket ip_of(const Frame& frame) {
  const Ethernet ethernet = parse_ethernet(frame).value();
  return (ethernet.type == EtherType::ipv6 ? parse_ip6 : parse_ip)(ethernet.payload).value();
}

Segment segment_of(const Frame& frame, bool checksum_is_unfinished) {
  return parse_tcp(ip_of(frame), checksum_is_unfinished).value();
}

bool is_arp(const Frame& frame) { return parse_ethernet(frame).value().type == EtherType::arp; }

bool carries(const Frame& frame, Protocol protocol) {
  return !is_arp(frame) && ip_of(frame).header.protocol == protocol;
}

Frame joined(std::initializer_list<Bytes> pieces) {
  Frame whole;
  for (const Bytes piece : pieces) {
    std::ranges::copy(piece, std::back_inserter(whole));
  }
  return whole;
}

void damage(Frame& frame, std::mt19937& random) {
  if (random() % 8 == 0) {
    frame.resize(random() % (frame.size() + 20));
  }
  for (auto changes = 1 + random() % 3; changes > 0 && !frame.empty(); --changes) {
    std::uint8_t& byte = frame[random() % (random() % 2 == 0 ? frame.size() : std::min<std::size_t>(frame.size(), 90))];
    const std::array<std::uint64_t, 5> choices{random(), byte + 1U, byte - 1U, byte ^ (1U << random() % 8), 0};
    byte = static_cast<std::uint8_t>(choices.at(random() % choices.size()));
  }
  if (frame.size() >= transport_offset && load16(frame, 12) == 0x0800 && random() % 8 != 0) {
    put16(&frame[24], 0);
    put16(&frame[24], Checksum{}.add(Bytes{frame}.subspan(ethernet_header_bytes, ip_header_bytes)).finish());
  }
}

}  // namespace ternmq::net::test
