// All below TCP: the wire, ARP, routes, ICMP and DHCP.
#include <gtest/gtest.h>

#include "net/dhcp_server.hpp"
#include "net/link/neighbours.hpp"

namespace ternmq::net::test {
namespace {

constexpr Mac other_mac{2, 0, 0, 0, 0, 9};

Frame syn_from(const std::string& address, std::uint16_t port = 40000) {
  return tcp_frame({ip(address), port, mqtt_port}, {.flags = flag::syn});
}

Frame ping(std::size_t data_bytes = 5) {
  Frame message{8, 0, 0, 0, 0x12, 0x34, 0, 1};
  message.resize(message.size() + data_bytes, 0xAB);
  return icmp_frame(gateway_address, message);
}

Frame arp_reply(const std::string& address, const Mac& mac) {
  return arp_frame({false, mac, ip(address), our_mac, our_address});
}

std::string text(const Ip& address) { return describe(address); }

// A card is named by the last byte of its address.
std::string describe_frame(const Frame& frame) {
  const Ethernet ethernet = parse_ethernet(frame).value();
  if (is_arp(frame)) {
    const Arp arp = parse_arp(ethernet.payload).value();
    return arp.is_request ? "who has " + text(arp.target)
                          : fmt::format("{} is at {}", text(arp.sender), arp.sender_mac[5]);
  }
  const IpHeader header = ip_of(frame).header;
  if (header.protocol == Protocol::udp) {
    return (DhcpQuestion(frame).options[53] == Frame{1} ? "discover to " : "request to ") + text(header.to);
  }
  return fmt::format("{} via {}", text(header.to), ethernet.to[5]);
}

class NetLink : public testing::Test {
 protected:
  void start(const Settings& settings) { host = std::make_unique<Host>(settings); }

  std::string gets(const std::vector<Frame>& frames = {}) {
    host->turn(frames);
    std::string lines;
    for (const Host::Sent& sent : std::exchange(host->sent, {})) {
      lines += (lines.empty() ? "" : "; ") + describe_frame(sent.bytes);
      last = sent.bytes;
    }
    return lines;
  }

  std::string gets_within(Duration length) {
    host->wait(length);
    return gets();
  }

  std::unique_ptr<Host> host = std::make_unique<Host>();
  Frame last;
};

TEST(NetChecksum, MatchesAPlainSumHoweverTheBytesAreCut) {
  EXPECT_EQ(Checksum{}.add(Frame{0x00, 0x01, 0xF2, 0x03, 0xF4, 0xF5, 0xF6, 0xF7}).sum(), 0xDDF2);  // RFC 1071, 3.
  EXPECT_EQ(Checksum{}.add(Frame(65'534, 0xFF)).sum(), 0xFFFF);
  for (std::size_t size = 1; size < 150; ++size) {
    const std::string data = stream(size, size);
    const Bytes bytes = to_bytes(data);
    std::uint32_t plain = 0;
    for (std::size_t at = 0; at < size; ++at) {
      plain += bytes[at] << (at % 2 == 0 ? 8 : 0);
      plain = (plain & 0xFFFF) + (plain >> 16);
    }
    for (std::size_t cut = 0; cut <= size; ++cut) {
      ASSERT_EQ(Checksum{}.add(bytes.first(cut)).add(bytes.subspan(cut)).sum(), plain);
    }
  }
}

TEST(NetDestination, FramesAreSortedByWhichStackNeedsThem) {
  const Destination tcp = destination_of(syn_from("192.0.2.7"));
  EXPECT_EQ(tcp.kind, Destination::Kind::flow);
  EXPECT_EQ(tcp.flow, (Flow{ip("192.0.2.7"), 40000, mqtt_port}));
  EXPECT_EQ(destination_of(arp_reply("10.0.0.1", gateway_mac)).kind, Destination::Kind::every);
  for (const Frame& frame : {ping(), dhcp_frame(DhcpAnswer::ack, 1, {}), Frame{}, Frame(60, 0xFF)}) {
    EXPECT_EQ(destination_of(frame).kind, Destination::Kind::first);
  }
}

TEST_F(NetLink, BadFramesAreCountedByReasonAndGetNoAnswer) {
  const auto with = [](Frame frame, std::size_t at, std::uint8_t byte) {
    frame.at(at) = byte;
    return frame;
  };
  const Frame syn = syn_from("192.0.2.7");
  Frame fragment = with(with(with(syn, 20, 0x20), 24, 0), 25, 0);
  put16(&fragment[24], Checksum{}.add(Bytes{fragment}.subspan(14, 20)).finish());
  const Flow flow{gateway_address, 40000, mqtt_port};
  const std::vector<std::pair<Fault, Frame>> cases{
      {Fault::truncated, Frame(13)},
      {Fault::truncated, Frame(syn.begin(), syn.end() - 1)},
      {Fault::not_for_us, with(syn, 5, 77)},
      {Fault::not_for_us, tcp_frame(flow, {.flags = flag::syn}, ip("10.0.0.255"))},
      {Fault::not_for_us, dhcp_frame(DhcpAnswer::ack, 1, {})},
      {Fault::unknown_protocol, with(syn, 12, 0x86)},
      {Fault::unknown_protocol, ip_frame({gateway_address, our_address, Protocol{47}}, {})},
      {Fault::bad_arp, with(arp_reply("10.0.0.1", other_mac), 18, 8)},
      {Fault::bad_arp, arp_reply("10.0.0.1", broadcast_mac)},
      {Fault::bad_ip_header, with(syn, 14, 0x44)},
      {Fault::bad_ip_checksum, with(syn, 22, 1)},
      {Fault::fragment, fragment},
      {Fault::bad_source, syn_from("127.0.0.1")},
      {Fault::bad_source, syn_from("224.0.0.1")},
      {Fault::bad_source, syn_from("10.0.0.2")},
      {Fault::bad_checksum, with(syn, 40, 1)},
      {Fault::bad_checksum, with(ping(), 44, 1)},
      {Fault::bad_icmp, icmp_frame(gateway_address, {3, 4, 0, 0, 0, 0, 5, 0})},
      {Fault::bad_icmp, ping(1473)},
      {Fault::bad_tcp_header, tcp_frame(flow, {.flags = flag::syn | flag::fin})},
  };
  host->meet_gateway();
  for (const auto& [fault, frame] : cases) {
    auto expected = host->counters().faults;
    ++expected.at(std::to_underlying(fault));
    EXPECT_EQ(gets({frame}), "");
    EXPECT_EQ(host->counters().faults, expected);
  }
  host->trusts_checksums = true;
  const Frame with_option = tcp_frame(flow, {.flags = flag::syn, .offer = {.mss = 1460}});
  EXPECT_EQ(gets({with(with_option, 55, 0), with(with_option, 55, 5), with(syn, 46, 0x60)}), "");
  EXPECT_EQ(host->counters().dropped(Fault::bad_tcp_header), 4);
}

TEST_F(NetLink, PingIsEchoedAtABoundedRate) {
  host->meet_gateway();
  EXPECT_EQ(gets({ping()}), "10.0.0.1 via 1");
  const Bytes reply = ip_of(last).payload;
  EXPECT_EQ(Checksum{}.add(reply).finish(), 0);
  EXPECT_EQ(reply[0], 0);
  EXPECT_EQ(Frame(reply.begin() + 4, reply.end()), (Frame{0x12, 0x34, 0, 1, 0xAB, 0xAB, 0xAB, 0xAB, 0xAB}));
  host->turn(std::vector<Frame>(500, ping()));
  EXPECT_EQ(host->sent.size(), 99);
}

TEST_F(NetLink, NewAddressIsAnnouncedAndTheGatewayAskedForAtOnce) {
  EXPECT_EQ(gets(), "who has 10.0.0.2; who has 10.0.0.1");
  EXPECT_EQ(gets({arp_reply("10.0.0.1", gateway_mac)}), "");
  EXPECT_EQ(gets_within(20s), "who has 10.0.0.2");
}

TEST_F(NetLink, FramesThatWaitForArpLeaveWithTheReply) {
  gets();
  EXPECT_EQ(gets({syn_from("192.0.2.7"), syn_from("10.0.0.9"), syn_from("10.0.0.9", 40001)}), "who has 10.0.0.9");
  EXPECT_EQ(gets({arp_reply("10.0.0.9", other_mac)}), "10.0.0.9 via 9; 10.0.0.9 via 9");
  EXPECT_EQ(gets({arp_reply("10.0.0.1", gateway_mac)}), "192.0.2.7 via 1");
  EXPECT_TRUE(segment_of(last).has(flag::syn));
}

TEST_F(NetLink, SilentNeighbourIsGivenUpAndASilentGatewayReported) {
  gets({icmp_frame(ip("10.0.0.9"), {8, 0, 0, 0, 0, 0, 0, 0})});
  gets_within(10s);
  EXPECT_EQ(host->counters().frames_unsent, 1);
  EXPECT_EQ(gets_within(4s), "who has 10.0.0.1; who has 10.0.0.1");
  EXPECT_EQ(host->log,
            "the gateway 10.0.0.1 does not answer ARP: check it under [network], or where it was given when packing\n");
}

TEST_F(NetLink, GatewayIsRefreshedWhileInUseAndFollowed) {
  host->meet_gateway();
  gets_within(29s);
  EXPECT_EQ(gets_within(1100ms), "who has 10.0.0.1");
  EXPECT_EQ(gets({ping()}), "10.0.0.1 via 1");
  EXPECT_EQ(gets({arp_frame({true, other_mac, gateway_address, {}, gateway_address}), ping()}), "10.0.0.1 via 9");
}

TEST_F(NetLink, NeighboursNeverEvictTheGateway) {
  Settings settings = fixed_settings();
  settings.fixed->prefix_bits = 8;
  start(settings);
  host->meet_gateway();
  for (std::uint32_t i = 0; i <= Neighbours::hosts_max; ++i) {
    host->turn({arp_frame({true, other_mac, Ipv4{0x0A01'0000 + i}, {}, our_address})});
  }
  EXPECT_EQ(std::exchange(host->sent, {}).size(), Neighbours::hosts_max + 1);
  EXPECT_EQ(gets({syn_from("192.0.2.7"), syn_from("10.1.0.1"), syn_from("10.1.0.0")}),
            "192.0.2.7 via 1; 10.1.0.1 via 9; who has 10.1.0.0");
}

TEST_F(NetLink, OnlyTheFirstStackAnswersAndAnnounces) {
  const Frame question = arp_frame({true, other_mac, ip("10.0.0.9"), {}, our_address});
  host->meet_gateway();
  EXPECT_EQ(gets({question, arp_frame({true, other_mac, ip("10.0.0.9"), {}, ip("10.0.0.8")})}), "10.0.0.2 is at 2");
  start({.is_first = false});
  EXPECT_EQ(gets_within(1min), "");
  host->stack.set_addressing(*fixed_settings().fixed);
  EXPECT_EQ(gets({question, ping(), syn_from("10.0.0.9")}), "who has 10.0.0.1; 10.0.0.9 via 9");
}

TEST_F(NetLink, RivalForOurAddressAndAMissingRouteAreLogged) {
  start({.uses_dhcp = false, .fixed = Addressing{our_address, 24}});
  EXPECT_EQ(gets({arp_reply("10.0.0.2", other_mac), syn_from("192.0.2.7")}), "who has 10.0.0.2");
  EXPECT_EQ(host->log,
            "another machine on the link claims our address 10.0.0.2\n"
            "there is no route to 192.0.2.7: set a gateway under [network], or when packing\n");
}

TEST_F(NetLink, GatewayOutsideTheSubnetWorks) {
  start({.uses_dhcp = false, .fixed = Addressing{our_address, 32, {{.gateway = ip("172.31.1.1")}}}});
  EXPECT_EQ(gets(), "who has 10.0.0.2; who has 172.31.1.1");
  EXPECT_EQ(gets({arp_reply("172.31.1.1", gateway_mac), syn_from("10.0.0.3")}), "10.0.0.3 via 1");
}

TEST_F(NetLink, AnswersWaitForAFullRingInOrder) {
  host->meet_gateway();
  host->ring_room = 0;
  EXPECT_EQ(gets({arp_frame({true, other_mac, ip("10.0.0.9"), {}, our_address}), ping(), syn_from("192.0.2.7")}), "");
  EXPECT_TRUE(host->stack.awaits_ring());
  host->ring_room = 3;
  EXPECT_EQ(gets(), "10.0.0.2 is at 2; 10.0.0.1 via 1; 192.0.2.7 via 1");
  EXPECT_FALSE(host->stack.awaits_ring());
}

class NetDhcp : public NetLink {
 protected:
  static constexpr std::string_view discover = "discover to 255.255.255.255";
  static constexpr std::string_view request_to_all = "request to 255.255.255.255";

  void SetUp() override { start({}); }

  std::string answer(DhcpAnswer kind, const Frame& options = usual_lease, const Frame& file_field = {}) {
    const std::uint32_t id = is_arp(last) ? id_ : DhcpQuestion(last).id;
    id_ = id;
    return gets({dhcp_frame(kind, id, options, our_address, file_field)});
  }

  void lease(const Frame& options = usual_lease, const Frame& file_field = {}) {
    ASSERT_EQ(gets(), discover);
    ASSERT_EQ(answer(DhcpAnswer::offer, options, file_field), request_to_all);
    answer(DhcpAnswer::ack, options, file_field);
    host->meet_gateway();
  }

  // Leaves ARP out.
  std::string questions_within(Duration length) {
    host->wait(length);
    std::erase_if(host->sent, [](const Host::Sent& sent) { return is_arp(sent.bytes); });
    return gets();
  }

  Stream& connect() {
    gets({syn_from("192.0.2.7")});
    gets({tcp_frame({ip("192.0.2.7"), 40000, mqtt_port},
                    {.seq = Seq{1}, .ack = segment_of(last).seq + 1, .flags = flag::ack})});
    return host->streams.at(0);
  }

  [[nodiscard]] std::string address() const { return describe(host->stack.addresses().v4); }

  const Addressing fallback{ip("10.0.0.50"), 24, {{.gateway = gateway_address}}};

 private:
  std::uint32_t id_ = 0;
};

TEST_F(NetDhcp, TakesALeaseOnlyOnceItIsAcknowledged) {
  EXPECT_EQ(gets(), discover);
  EXPECT_EQ(gets({dhcp_frame(DhcpAnswer::offer, DhcpQuestion(last).id + 1, usual_lease)}), "");
  EXPECT_EQ(answer(DhcpAnswer::ack), "");
  EXPECT_EQ(answer(DhcpAnswer::offer), request_to_all);
  EXPECT_EQ(DhcpQuestion(last).options[50], (Frame{10, 0, 0, 2}));
  EXPECT_EQ(DhcpQuestion(last).options[54], (Frame{10, 0, 0, 1}));
  EXPECT_EQ(host->stack.addresses().v4.address, Ipv4{});
  EXPECT_EQ(answer(DhcpAnswer::ack), "who has 10.0.0.2; who has 10.0.0.1");
  EXPECT_EQ(host->log, "DHCP server 10.0.0.1 leased 10.0.0.2/24, gateway 10.0.0.1, MTU 1500, for 1000 s\n");
}

TEST_F(NetDhcp, SilenceIsRetriedQuicklyThenSlowlyAndLoggedWithItsFix) {
  gets();
  EXPECT_EQ(gets_within(320ms), discover);
  host->wait(14s);
  EXPECT_EQ(host->log, "");
  host->wait(10min);
  EXPECT_NEAR(static_cast<double>(host->sent.size()), 22, 3);
  EXPECT_TRUE(host->log.contains("set a static address under [network]"));
}

TEST_F(NetDhcp, RefusedOrUnansweredRequestStartsOver) {
  gets();
  answer(DhcpAnswer::offer);
  EXPECT_EQ(answer(DhcpAnswer::nak), "");
  EXPECT_EQ(gets_within(250ms), discover);
  answer(DhcpAnswer::offer);
  EXPECT_TRUE(gets_within(11s).contains(fmt::format("{}; {}", request_to_all, discover)));
}

TEST_F(NetDhcp, RenewsWithItsServerAndKeepsConnections) {
  lease();
  const Stream& ours = connect();
  for (int round = 0; round < 3; ++round) {
    EXPECT_EQ(questions_within(499s), "");
    EXPECT_EQ(questions_within(1s), "request to 10.0.0.1");
    EXPECT_EQ(DhcpQuestion(last).held, our_address);
    EXPECT_FALSE(DhcpQuestion(last).options.contains(50) || DhcpQuestion(last).options.contains(54));
    answer(DhcpAnswer::ack);
  }
  EXPECT_EQ(ours.ends, 0);
  EXPECT_EQ(std::ranges::count(host->log, 'D'), 1);
}

TEST_F(NetDhcp, ARenewalThatNamesNoRouteKeepsTheOldOnes) {
  lease();
  const Addressing leased = host->stack.addresses().v4;
  EXPECT_EQ(questions_within(500s), "request to 10.0.0.1");
  answer(DhcpAnswer::ack, {});
  EXPECT_EQ(host->stack.addresses().v4, leased);
}

TEST_F(NetDhcp, RebindsAtTheServersTimesAndThenLosesTheAddress) {
  Frame options = usual_lease;
  options.insert(options.end(), {58, 4, 0, 0, 0, 100, 59, 4, 0, 0, 0, 200});
  lease(options);
  const Stream& ours = connect();
  EXPECT_EQ(questions_within(199s), "request to 10.0.0.1; request to 10.0.0.1");
  EXPECT_EQ(questions_within(1s), request_to_all);
  questions_within(799s);
  EXPECT_EQ(ours.ends, 0);
  EXPECT_EQ(questions_within(1300ms), discover);
  EXPECT_EQ(host->stack.addresses().v4, Addressing{});
  EXPECT_EQ(ours.ends, 1);
  EXPECT_TRUE(host->log.contains("the DHCP lease of 10.0.0.2 has expired"));
}

TEST_F(NetDhcp, FirstFallbackIsFinal) {
  start({.fixed = fallback, .dhcp_timeout = 5s});
  questions_within(4999ms);
  EXPECT_EQ(host->stack.addresses().v4.address, Ipv4{});
  EXPECT_EQ(questions_within(1h), "");
  answer(DhcpAnswer::offer);
  answer(DhcpAnswer::ack);
  EXPECT_EQ(host->stack.addresses().v4, fallback);
  EXPECT_TRUE(host->log.contains("within 5 s: using the static address 10.0.0.50/24"));
}

TEST_F(NetDhcp, WithdrawnLeaseFallsBackUntilThereIsANewOne) {
  start({.fixed = fallback});
  lease();
  questions_within(500s);
  answer(DhcpAnswer::nak);
  EXPECT_EQ(host->stack.addresses().v4, fallback);
  questions_within(1min);
  answer(DhcpAnswer::offer);
  answer(DhcpAnswer::ack);
  EXPECT_EQ(host->stack.addresses().v4.address, our_address);
}

TEST_F(NetDhcp, ClasslessRoutesOverrideTheRouterAndTheMtuSetsTheSegmentSize) {
  lease({1,   4,  255, 255, 255, 255, 3, 4, 10, 9, 9, 9, 26, 2, 5, 180,  // A /32, a router, and MTU 1460.
         121, 14, 32,  10,  0,   0,   1, 0, 0,  0, 0, 0, 10, 0, 0, 1,    // The gateway on the link, and all through it.
         121, 7,  12,  172, 16,  10,  0, 0, 9});                         // The option goes on: 172.16.0.0/12.
  EXPECT_EQ(address(), "10.0.0.2/32, gateway 10.0.0.1, MTU 1460");
  EXPECT_EQ(gets({arp_reply("10.0.0.9", other_mac), syn_from("172.31.0.1"), syn_from("172.32.0.1")}),
            "172.31.0.1 via 9; 172.32.0.1 via 1");
  EXPECT_EQ(segment_of(last).offer.mss, 1420);
}

TEST_F(NetDhcp, NoLeaseOutgrowsTheCardsMtu) {
  start({.card_mtu = 1450});
  lease({3, 4, 10, 0, 0, 1});
  EXPECT_EQ(address(), "10.0.0.2/8, gateway 10.0.0.1, MTU 1450");
}

TEST_F(NetDhcp, OddLeasesAreReadWithCare) {
  lease({3, 4, 10, 0, 0, 1, 249, 6, 8, 11, 10, 0, 0, 9, 26, 2, 0, 68});
  EXPECT_EQ(address(), "10.0.0.2/8, gateway 10.0.0.1, MTU 1500");
  EXPECT_EQ(host->stack.addresses().v4.routes.at(0), (Route{ip("11.0.0.0"), 8, ip("10.0.0.9")}));
  start({.mtu = 1300});
  lease({52, 1, 1, 121, 3, 33, 1, 2, 26, 2, 5, 180}, usual_lease);
  EXPECT_EQ(address(), "10.0.0.2/24, gateway 10.0.0.1, MTU 1300");
  gets({dhcp_frame(DhcpAnswer::ack, 1, {1, 200}), dhcp_frame(DhcpAnswer::ack, 1, usual_lease, broadcast_address)});
  EXPECT_EQ(host->counters().dropped(Fault::bad_dhcp), 2);
}

}  // namespace
}  // namespace ternmq::net::test
