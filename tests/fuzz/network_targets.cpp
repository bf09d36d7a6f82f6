// What the unikernel's network stack hears.
#include "fuzz/target.hpp"
#include "net/dhcp_server.hpp"
#include "net/router.hpp"
#include "net/wire/checksum.hpp"
#include "net/wire/dns_wire.hpp"

namespace ternmq::net::test {
namespace {

using namespace std::string_literals;
using namespace fuzz;

constexpr Flow client{Ipv4{0xC000'0207}, 40'000, mqtt_port};
constexpr SynOptions usual_offer{.mss = 1012, .window_shift = 4, .permits_sack = true};

std::string text_of(Bytes bytes) { return std::string(to_text(bytes)); }

// All that the stack sends must be well-formed. Returns the frames of one protocol.
std::vector<Frame> take_sent(Host& host, Protocol protocol) {
  std::vector<Frame> frames;
  for (const Host::Sent& sent : std::exchange(host.sent, {})) {
    if (carries(sent.bytes, Protocol::tcp)) {
      segment_of(sent.bytes);
    }
    if (carries(sent.bytes, protocol)) {
      frames.push_back(sent.bytes);
    }
  }
  return frames;
}

// The card vouches for TCP and UDP. Without this, few mutations would get past the other checksums.
void mend_checksums(Frame& frame) {
  if (frame.size() >= transport_offset && load16(frame, 12) == std::to_underlying(EtherType::ipv4)) {
    const std::size_t size = std::min<std::size_t>((frame[14] & 15U) * 4, frame.size() - ethernet_header_bytes);
    put16(&frame[24], 0);
    put16(&frame[24], Checksum{}.add(Bytes{frame}.subspan(ethernet_header_bytes, size)).finish());
  }
  const auto ethernet = parse_ethernet(frame);
  if (!ethernet) {
    return;
  }
  const auto packet = (ethernet->type == EtherType::ipv6 ? parse_ip6 : parse_ip)(ethernet->payload);
  if (packet && packet->payload.size() >= 4 && packet->header.protocol != Protocol::tcp &&
      packet->header.protocol != Protocol::udp) {
    std::uint8_t* const sum = &frame[packet->payload.data() - frame.data() + 2];
    put16(sum, 0);
    put16(sum, icmp_sum(packet->header, packet->payload.size()).add(packet->payload).finish());
  }
}

// A step is a wait and a frame.
void run_frames(std::string_view input) {
  Settings settings = fixed_settings();
  settings.ipv6.emplace();
  Host host(settings);
  host.meet_gateways();
  host.trusts_checksums = true;
  for (Step step : steps_of(input)) {
    host.wait(step.byte() * 100ms);
    Frame frame = step.bytes();
    mend_checksums(frame);
    std::ignore = destination_of(frame);
    host.turn({frame});
    take_sent(host, Protocol::tcp);
  }
}

Inputs frame_seeds() {
  const Frame syn = tcp_frame(client, {.flags = flag::syn, .offer = usual_offer, .timestamps = Timestamps{1}});
  Host host;
  host.meet_gateway();
  host.turn({syn});
  const Frame answer = host.sent.back().bytes;
  const Frame prefix = prefix_option("2001:db8::");
  const Frame options = joined({prefix, mtu_option(1400), name_server_option("2001:db8::53", 60)});
  Inputs steps;
  for (const Frame& frame : {
           arp_frame({true, gateway_mac, gateway_address, {}, our_address}),
           icmp_frame(gateway_address, {8, 0, 0, 0, 0, 1, 0, 1}),
           syn,
           tcp_frame(client, {.seq = Seq{1}, .ack = segment_of(answer).seq + 1, .flags = flag::ack, .payload = prefix}),
           too_big_frame(answer, 600),
           udp_frame(client, prefix),
           Advertisement{options}.frame(),
           neighbour_frame(gateway_address6, gateway_mac),
           icmp_frame(gateway_address6, {128, 0, 0, 0, 0, 1, 0, 1}),
           icmp_frame(gateway_address6, joined({Frame{135, 0, 0, 0, 0, 0, 0, 0}, to_address(our_link_local).bytes}), {},
                      255),
           tcp_frame({gateway_address6, 40'000, mqtt_port}, {.flags = flag::syn}),
       }) {
    steps.push_back(head(1) + text_of(frame));
  }
  Inputs seeds = steps;
  seeds.push_back(script(steps));
  return seeds;
}

// One connection. Its peer's numbers lie near the true ones, and each byte of its stream is known by its place.
class TcpRun {
 public:
  enum class Move : std::uint8_t { segment, send, wait, pause, resume, finish, close, change_shard, too_big, count };

  explicit TcpRun(std::uint8_t options) : uses_timestamps_((options & 1) != 0) {
    host_.meet_gateway();
    hear({.seq = their_start_ - 1, .flags = flag::syn, .offer = (options & 2) != 0 ? usual_offer : SynOptions{}});
    hear({.seq = their_start_, .ack = acknowledged_ = last_.seq + 1, .flags = flag::ack, .window = 5000});
    TERNMQ_ASSERT(host_.streams.size() == 1);
  }

  void make(Step step) {
    const auto move = static_cast<Move>(step.byte() % std::to_underlying(Move::count));
    if (move == Move::segment) {
      hear_segment(step);
    } else if (move == Move::wait) {
      host_.wait(step.number() * 1ms);
    } else if (move == Move::too_big) {
      host_.turn({too_big_frame(last_frame_, step.number())});
    } else if (!is_closed_ && !is_moving_) {
      act_as_owner(move, step);
    }
    host_.turn();
    if (std::unique_ptr<MovingConnection>& moving = host_.streams[ours_].moving; moving != nullptr) {
      const std::string received = host_.streams[ours_].received;
      ours_ = host_.streams.size();
      host_.adopt(std::move(moving)).received = received;
      is_moving_ = false;
    }
    look();
    const std::string& received = host_.streams[ours_].received;
    TERNMQ_ASSERT(has_heard_syn_ || received == stream(0, received.size()));
  }

 private:
  void act_as_owner(Move move, Step& step) {
    Stream& ours = host_.streams[ours_];
    if (move == Move::send && !ours.is_sending && !has_finished_) {
      host_.send(ours, std::string(1 + step.number(), 'x'));
    } else if (move == Move::finish && !ours.is_sending && !std::exchange(has_finished_, true)) {
      host_.stack.finish_sending(ours.handle);
    } else if (move == Move::pause) {
      host_.stack.pause(ours.handle);
    } else if (move == Move::resume) {
      host_.stack.resume(ours.handle);
    } else if (move == Move::close) {
      is_closed_ = true;
      host_.stack.close(ours.handle);
    } else if (move == Move::change_shard && !has_finished_) {
      is_moving_ = true;
      host_.stack.detach(ours.handle);
    }
  }

  void hear_segment(Step& step) {
    Segment segment{.flags = step.byte()};
    const std::int64_t place = std::int64_t{last_.ack - their_start_} + static_cast<std::int16_t>(step.number());
    segment.seq = their_start_ + place;
    segment.ack = acknowledged_ + static_cast<std::int16_t>(step.number());
    segment.window = step.number();
    const std::string payload = place < 0 ? "" : stream(place, step.number() % 1400);
    segment.payload = to_bytes(payload);
    for (int blocks = step.byte() % 4; blocks > 0; --blocks) {
      const Seq begin = segment.ack + static_cast<std::int16_t>(step.number());
      segment.sacks.add({begin, begin + step.number()});
    }
    has_heard_syn_ = has_heard_syn_ || segment.has(flag::syn);
    acknowledged_ = segment.ack;
    hear(segment);
  }

  void hear(Segment segment) {
    if (uses_timestamps_) {
      segment.timestamps = {++clock_, last_.timestamps.value_or(Timestamps{}).value};
    }
    host_.turn({tcp_frame(client, segment)});
    look();
  }

  void look() {
    for (const Frame& frame : take_sent(host_, Protocol::tcp)) {
      if (segment_of(frame).has(flag::ack) && !segment_of(frame).has(flag::rst)) {
        last_ = segment_of(last_frame_ = frame);
      }
    }
  }

  Host host_;
  Seq their_start_{UINT32_MAX - 1500};
  Seq acknowledged_;
  Frame last_frame_;
  Segment last_;
  std::size_t ours_ = 0;
  std::uint32_t clock_ = 0;
  bool uses_timestamps_;
  bool has_heard_syn_ = false;  // It shifts its payload by one.
  bool has_finished_ = false;
  bool is_closed_ = false;
  bool is_moving_ = false;
};

void run_tcp(std::string_view input) {
  Step options(input);
  TcpRun run(options.byte());
  const std::string rest = options.text();
  for (const Step& step : steps_of(rest)) {
    run.make(step);
  }
}

Inputs tcp_seeds() {
  using enum TcpRun::Move;
  const auto peer = [](int flags, int ahead, int acknowledged) {
    return head(segment, flags, ahead, 0, acknowledged, 0, 32, 0, 1, 0);
  };
  const std::string steps =
      script({peer(flag::ack, 1, 0), head(pause), peer(flag::ack, 0, 0), head(resume), head(send, 64, 0),
              peer(flag::ack, 0, 4) + head(1, 8, 0, 12, 0), head(wait, 4, 0), head(too_big, 2, 99), head(change_shard),
              peer(flag::ack, 0, 16), head(finish), peer(flag::ack | flag::fin, 0, 0), head(close)});
  return {head(0) + steps, head(3) + steps};
}

// A step is a wait and a server's message, which gets the id that the stack last asked with.
void answer(Host& host, const Flow& server, std::size_t id_at, std::size_t id_bytes, std::string_view input) {
  Frame question(8);
  Flow flow = server;
  for (Step step : steps_of(input)) {
    host.wait(step.byte() * (server.remote_port == dns_port ? 100ms : 4s));
    for (const Frame& frame : take_sent(host, Protocol::udp)) {
      const auto datagram = parse_udp(ip_of(frame), false).value();
      question.assign(datagram.payload.begin(), datagram.payload.end());
      flow.local_port = datagram.from_port;
    }
    Frame message = step.bytes();
    if (message.size() >= id_at + id_bytes) {
      copy_bytes(&message[id_at], Bytes(question).subspan(id_at, id_bytes));
    }
    Frame frame = udp_frame(flow, message);
    frame.shrink_to_fit();
    host.turn({frame});
  }
  host.wait(30s);
  take_sent(host, Protocol::udp);
}

void run_dhcp(std::string_view input) {
  Host host(Settings{});
  answer(host, {gateway_address, 67, 68}, 4, 4, input);
}

Inputs dhcp_seeds() {
  const auto step = [](int wait, DhcpAnswer kind, const Frame& options, const Frame& file_field = {}) {
    const Frame frame = dhcp_frame(kind, 0, options, our_address, file_field);
    return head(wait) + text_of(parse_udp(ip_of(frame), false).value().payload);
  };
  const Frame more{121, 6, 8, 11, 10, 0, 0, 9, 6, 4, 10, 0, 0, 1, 26, 2, 5, 0, 58, 4, 0, 0, 0, 99, 52, 1, 1};
  return {script({step(0, DhcpAnswer::offer, usual_lease), step(0, DhcpAnswer::ack, joined({usual_lease, more}), {255}),
                  step(130, DhcpAnswer::ack, usual_lease), step(130, DhcpAnswer::nak, {})})};
}

void run_dns(std::string_view input) {
  Settings settings = fixed_settings();
  settings.name_servers = {gateway_address};
  Host host(settings);
  host.meet_gateway();
  host.dial("a.example");
  answer(host, {gateway_address, dns_port}, 0, 2, input);
  host.wait(600s);
  TERNMQ_ASSERT(!host.dials.front().empty());
}

Inputs dns_seeds() {
  const std::string start = "\0\0\0\x81\x80\0\1\0\2\0\0\0\0\1a\7example\0\0\1\0\1"s;
  const std::string alias = "\xC0\x0C\0\5\0\1\0\0\0\x3C\0\4\1b\xC0\x0E"s;
  return {start + alias + "\xC0\x27\0\1\0\1\0\0\0\x3C\0\4\x0A\0\0\x09"s,
          start + alias + "\xC0\x27\0\x1C\0\1\0\0\0\x3C\0\x10"s + text_of(to_address(our_address6).bytes)};
}

}  // namespace

}  // namespace ternmq::net::test

std::vector<ternmq::fuzz::Target> ternmq::fuzz::network_targets() {
  using namespace net::test;
  return {{"frames", run_frames, frame_seeds},
          {"tcp", run_tcp, tcp_seeds},
          {"dhcp", run_dhcp, dhcp_seeds},
          {"dns", run_dns, dns_seeds}};
}
