#include "net/host.hpp"

#include <algorithm>
#include <stdexcept>

namespace ternmq::net::test {

Ipv4 ip(const std::string& text) { return to_ipv4(parse_address(text).value()); }

Settings fixed_settings() {
  return {.uses_dhcp = false, .fixed = Addressing{our_address, 24, {{.gateway = gateway_address}}}};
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
  turn({arp_frame({false, gateway_mac, gateway_address, our_mac, stack.addressing().address})});
  sent.clear();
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
  if (wire_bytes > ethernet_header_bytes + stack.addressing().mtu || bytes.size() > UINT16_MAX ||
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
  Frame frame(transport_offset + payload.size());
  write_ethernet(frame.data(), our_mac, gateway_mac, EtherType::ipv4);
  write_ip(frame.data(), header, payload.size());
  copy_bytes(frame.data() + transport_offset, payload);
  return frame;
}

Frame tcp_frame(const Flow& flow, Segment segment, Ipv4 to) {
  segment.from_port = flow.remote_port;
  segment.to_port = flow.local_port;
  Frame frame(transport_offset + tcp_header_bytes_max);
  frame.resize(transport_offset + write_tcp_header(frame.data(), segment));
  frame.insert(frame.end(), segment.payload.begin(), segment.payload.end());
  const MutableBytes bytes = MutableBytes{frame}.subspan(transport_offset);
  const IpHeader header{flow.remote, to, Protocol::tcp};
  put16(&bytes[tcp_checksum_offset], pseudo_header_sum(header, bytes.size()).add(bytes).finish());
  return ip_frame(header, bytes);
}

Frame arp_frame(const Arp& arp) {
  Frame frame(arp_frame_bytes);
  write_ethernet(frame.data(), arp.is_request ? broadcast_mac : our_mac, arp.sender_mac, EtherType::arp);
  write_arp(frame.data(), arp);
  return frame;
}

Frame icmp_frame(Ipv4 from, Frame message) {
  put16(&message.at(2), Checksum{}.add(message).finish());
  return ip_frame({from, our_address, Protocol::icmp}, message);
}

Frame too_big_frame(const Frame& ours, std::uint16_t mtu) {
  Frame message(icmp_header_bytes + ip_header_bytes + 8);
  copy_bytes(put32(put32(message.data(), 0x0304'0000), mtu),
             Bytes{ours}.subspan(ethernet_header_bytes, ip_header_bytes + 8));
  return icmp_frame(gateway_address, message);
}

IpPacket ip_of(const Frame& frame) { return parse_ip(parse_ethernet(frame).value().payload).value(); }

Segment segment_of(const Frame& frame, bool checksum_is_unfinished) {
  return parse_tcp(ip_of(frame), checksum_is_unfinished).value();
}

bool is_arp(const Frame& frame) { return parse_ethernet(frame).value().type == EtherType::arp; }

}  // namespace ternmq::net::test
