// A stack with a card, an owner and a log that record what it does.
#pragma once
#include <chrono>
#include <deque>
#include <functional>
#include <map>
#include <random>
#include <string>
#include <vector>

#include "net/host/stack.hpp"
#include "net/wire/tcp_wire.hpp"

namespace ternmq::net::test {

using namespace std::chrono_literals;
using Frame = std::vector<std::uint8_t>;

inline constexpr Mac our_mac{2, 0, 0, 0, 0, 2};
inline constexpr Mac gateway_mac{2, 0, 0, 0, 0, 1};
inline constexpr Ipv4 our_address{0x0A00'0002};                         // 10.0.0.2
inline constexpr Ipv4 gateway_address{0x0A00'0001};                     // 10.0.0.1
inline constexpr Ip our_link_local{0xFE80'0000, 0, 0xFF, 0xFE00'0002};  // fe80::ff:fe00:2
inline constexpr Ip our_address6{0x2001'0DB8, 0, 0xFF, 0xFE00'0002};    // 2001:db8::ff:fe00:2
inline constexpr Ip gateway_address6{0xFE80'0000, 0, 0, 1};             // fe80::1
inline constexpr std::uint16_t mqtt_port = 1883;

Ipv4 ip(const std::string& text);
Ip any_ip(const std::string& text);
// 10.0.0.2/24, behind 10.0.0.1.
Settings fixed_settings();
// The same, and 2001:db8::ff:fe00:2/64 behind fe80::1.
Settings dual_settings();
// The bytes of an endless stream in which a misplaced piece shows.
std::string stream(std::size_t offset, std::size_t size);

// The owner's side of one connection.
struct Stream {
  Flow flow;
  Handle handle{};
  std::string received;
  std::unique_ptr<MovingConnection> moving;
  int ends = 0;
  int sends_done = 0;
  int sends_failed = 0;
  bool is_sending = false;
};

class Host final : public Nic, public StackHandler, public LogSink {
 public:
  struct Sent {
    Frame bytes;
    std::uint16_t checksum_start = 0;
    std::uint16_t segment_bytes = 0;
  };

  explicit Host(const Settings& settings = fixed_settings(), bool offloads = false)
      : offloads_(offloads), stack(settings, *this, *this, *this) {}

  // One turn, and as many more as are due at once. `work` runs between the events and the flush of each.
  void turn(const std::vector<Frame>& frames = {});
  // The gateway answers the ARP request of the first turn, and what was sent is forgotten.
  void meet_gateway();
  // The same for both versions, once the IPv6 addresses have been probed for.
  void meet_gateways();
  void dial(std::string_view host, std::uint16_t port = mqtt_port);
  // Runs the turns that fall due on the way.
  void wait(Duration length);
  void send(Stream& stream, std::string_view bytes);
  Stream& adopt(std::unique_ptr<MovingConnection> moving);
  [[nodiscard]] const Counters& counters() const { return stack.counters(); }

  [[nodiscard]] Capabilities capabilities() const override { return {our_mac, offloads_, offloads_, offloads_}; }
  bool transmit(const OutgoingFrame& frame) override;
  bool has_time_for(const Flow& /*flow*/) override { return has_time; }
  Admission admit(const Flow& flow) override { return flow.local_port == mqtt_port ? admission : Admission::reset; }
  std::optional<Tag> on_accepted(const Flow& flow, Handle handle) override;
  std::optional<Tag> on_dialed(DialTag dial, const Flow& flow, Handle handle) override;
  void on_dial_failed(DialTag dial, std::string_view why) override;
  void on_resolved(DialTag dial, const Flow& flow) override { on_flow(dial, flow); }
  bool on_datagram(const Flow& flow, Bytes payload) override { return awaits(flow, payload); }
  bool may_begin(const Flow& flow) override { return owns(flow); }
  void on_received(Tag tag, Bytes bytes) override;
  void on_receiving_ended(Tag tag) override { ++stream_of(tag).ends; }
  void on_sent(Tag tag, bool succeeded) override;
  void on_detached(Tag tag, std::unique_ptr<MovingConnection> connection) override;
  void on_adopted_flow_gone(const Flow& flow) override { gone.push_back(flow); }
  std::uint64_t keyed_digest(Bytes bytes) override;
  [[nodiscard]] bool wants(LogLevel level) const override { return level > LogLevel::debug; }
  void write(LogLevel /*level*/, std::string_view line) override { log.append(line).push_back('\n'); }

 private:
  Stream& stream_of(Tag tag) { return streams.at(std::to_underlying(tag)); }

  bool offloads_;
  BlockPool pool_;

 public:
  RunTime now{1000s};
  RunTime due;
  std::size_t ring_room = SIZE_MAX;
  bool trusts_checksums = false;
  bool has_time = true;
  Admission admission = Admission::accept;
  bool refuses_late = false;
  std::uint32_t secret = 0;
  std::function<void()> work = [] {};
  std::function<void(Stream&, Bytes)> on_bytes = [](Stream&, Bytes) {};
  std::function<bool(const Flow&)> owns = [](const Flow&) { return true; };
  std::function<void(DialTag, const Flow&)> on_flow = [](DialTag, const Flow&) {};
  std::function<bool(const Flow&, Bytes)> awaits = [](const Flow&, Bytes) { return false; };

  std::deque<Sent> sent;
  std::vector<std::string> dials;  // For each: nothing yet, "connected", or why it failed.
  std::deque<Stream> streams;
  std::vector<Flow> gone;
  std::string log;
  Stack stack;
};

// One direction of a path that delays, loses, repeats and reorders frames.
class Path {
 public:
  struct Faults {
    Duration delay{};
    double loss = 0;
    double duplication = 0;
    double reordering = 0;
  };

  Path(const Faults& own_faults, std::uint32_t seed) : faults(own_faults), random_(seed) {}

  void put(const Frame& frame, RunTime now);
  std::vector<Frame> take_due(RunTime now);
  [[nodiscard]] RunTime next_due() const { return frames_.empty() ? never : frames_.begin()->first; }

  Faults faults;

 private:
  bool happens(double chance) { return std::uniform_real_distribution<>{}(random_) < chance; }

  std::mt19937 random_;
  std::multimap<RunTime, Frame> frames_;
};

// Frames as they come from the gateway's card. Unless they say otherwise, they go to our address of the sender's scope.
Frame ip_frame(const IpHeader& header, Bytes payload);
Frame tcp_frame(const Flow& flow, Segment segment, Ip to = {});
Frame udp_frame(const Flow& flow, Bytes payload);
Frame arp_frame(const Arp& arp);
Frame icmp_frame(const Ip& from, Frame message, Ip to = {}, std::uint8_t hop_limit = 64);
// An ICMP error of the version of the frame that it quotes.
Frame error_frame(const Frame& ours, std::uint8_t type, std::uint8_t code, std::uint32_t value = 0);
// A neighbour's answer to our question.
Frame neighbour_frame(const Ip& address, const Mac& mac, std::uint8_t flags = 0x60);
// The router's answer to a frame of ours.
Frame too_big_frame(const Frame& ours, std::uint16_t mtu);

// These fail the test on a frame that is not what they read, or has a wrong checksum.
IpPacket ip_of(const Frame& frame);
Segment segment_of(const Frame& frame, bool checksum_is_unfinished = false);
bool is_arp(const Frame& frame);
bool carries(const Frame& frame, Protocol protocol);

Frame joined(std::initializer_list<Bytes> pieces);
// Changes a few bytes, mostly in the headers, or the length.
void damage(Frame& frame, std::mt19937& random);

}  // namespace ternmq::net::test
