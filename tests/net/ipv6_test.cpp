// IPv6: addresses, routers, neighbours, groups, ICMPv6, and what differs for TCP.
#include <gtest/gtest.h>

#include "net/host/autoconfig.hpp"
#include "net/router.hpp"
#include "support/fixtures.hpp"

namespace ternmq::net::test {
namespace {

constexpr Mac rival_mac{2, 0, 0, 0, 0, 9};
constexpr Ip far_peer{0x2001'0DB8, 0x0007'0000, 0, 7};  // 2001:db8:7::7

Settings automatic_settings() { return {.uses_dhcp = false, .ipv6 = Ipv6Settings{}}; }

Frame syn6_from(const Ip& peer, const Ip& to = {}) {
  return tcp_frame({peer, 40000, mqtt_port}, {.flags = flag::syn}, to);
}
Frame ping6(const Ip& from, const Ip& to = {}) { return icmp_frame(from, {128, 0, 0, 0, 1, 2, 3, 4, 5}, to); }

Frame question(const Ip& from, const Ip& target, std::uint8_t hop_limit = 255) {
  const Frame card = from == Ip{} ? Frame{} : joined({Frame{1, 1}, rival_mac});
  return icmp_frame(from, joined({Frame{135, 0, 0, 0, 0, 0, 0, 0}, to_address(target).bytes, card}),
                    Ip{0xFF02'0000, 0, 1, 0xFF00'0000 | target.words[3]}, hop_limit);
}

// Puts a header of 8 bytes in front of the packet's payload.
Frame with_extension(const Frame& frame, Protocol kind, const Frame& last_six) {
  IpPacket packet = ip_of(frame);
  const Frame head{std::to_underlying(std::exchange(packet.header.protocol, kind)), 0};
  return ip_frame(packet.header, joined({head, last_six, packet.payload}));
}

Frame group_query(std::size_t size) {
  Frame message(size);
  put16(put32(message.data(), 130U << 24), 1000);
  return with_extension(icmp_frame(gateway_address6, message, all_nodes, 1), Protocol::hop_options, {5, 2, 0, 0, 1, 0});
}

// A card is named by the last byte of its address.
std::string describe_frame6(const Frame& frame) {
  const auto [header, bytes] = ip_of(frame);
  std::string routed = fmt::format("{} via {}", describe(header.to), frame[5]);
  if (header.protocol != Protocol::icmp6) {
    return routed;
  }
  EXPECT_EQ(pseudo_header_sum(header, bytes.size()).add(bytes).finish(), 0);
  EXPECT_EQ(header.to.is_group(), load16(frame, 0) == 0x3333 && load32(frame, 2) == header.to.words[3]);
  const bool is_report = bytes[0] == 131 || bytes[0] == 143;
  EXPECT_TRUE(bytes[0] == 129 || header.hop_limit == (is_report ? 1 : 255));
  switch (bytes[0]) {
    case 131:
      return "old member of " + describe(load_ip6(bytes, 8));
    case 143:
      return (bytes[8] == 4 ? "join " : "member of ") + describe(load_ip6(bytes, 12));
    case 133:
      return "routers to " + describe(header.from);
    case 135:
      return (header.from == Ip{} ? "probe " : "who has ") + describe(load_ip6(bytes, 8));
    case 136:
      return fmt::format("{} is at {} to {}", describe(load_ip6(bytes, 8)), bytes[31], routed);
    default:
      return "echo to " + routed;
  }
}

class NetIpv6 : public testing::Test {
 protected:
  void start(const Settings& settings, bool offloads = false) { host = std::make_unique<Host>(settings, offloads); }

  void start_fixed(bool offloads = false) {
    start(dual_settings(), offloads);
    host->meet_gateways();
    host->log.clear();
  }

  void start_with(const Advertisement& advertisement) {
    host->turn();
    host->turn({advertisement.frame()});
    host->meet_gateways();
    host->log.clear();
  }

  // Leaves ARP out.
  std::string gets(const std::vector<Frame>& frames = {}) {
    host->turn(frames);
    std::string lines;
    for (const Host::Sent& sent : std::exchange(host->sent, {})) {
      if (!is_arp(sent.bytes)) {
        lines += (lines.empty() ? "" : "; ") + describe_frame6(sent.bytes);
        last = sent;
      }
    }
    return lines;
  }

  std::string gets_within(Duration length) {
    host->wait(length);
    return gets();
  }

  Stream& connect(const Ip& peer) {
    gets({tcp_frame({peer, 40000, mqtt_port}, {.flags = flag::syn, .offer = {.mss = 9000}})});
    const Seq ack = segment_of(last.bytes, true).seq + 1;
    const std::size_t index = host->streams.size();
    gets({tcp_frame({peer, 40000, mqtt_port}, {.seq = Seq{1}, .ack = ack, .flags = flag::ack, .window = UINT16_MAX})});
    return host->streams.at(index);
  }

  [[nodiscard]] const Addressing6& own() const { return host->stack.addresses().v6; }

  std::unique_ptr<Host> host = std::make_unique<Host>(automatic_settings());
  Host::Sent last;
};

TEST_F(NetIpv6, AnAddressIsUsedOnlyAfterItsProbeAndRoutersAreAskedEverMoreRarely) {
  EXPECT_EQ(gets(), "join ff02::1:ff00:2; probe fe80::ff:fe00:2; routers to ::");
  EXPECT_EQ(gets({question(gateway_address6, our_link_local), ping6(gateway_address6)}), "");
  EXPECT_EQ(gets_within(999ms), "");
  EXPECT_EQ(own().link_local, Ip{});
  EXPECT_EQ(gets_within(1ms), "join ff02::1:ff00:2; routers to fe80::ff:fe00:2");
  EXPECT_EQ(own().link_local, our_link_local);
  EXPECT_EQ(gets_within(4s), "routers to fe80::ff:fe00:2");
  host->wait(1h);
  EXPECT_EQ(std::exchange(host->sent, {}).size(), 8);

  EXPECT_EQ(gets({Advertisement{joined({prefix_option("2001:db8::"), mtu_option(1400)})}.frame()}),
            "probe 2001:db8::ff:fe00:2; who has fe80::1");
  EXPECT_EQ(gets({neighbour_frame(gateway_address6, gateway_mac), syn6_from(far_peer)}), "");
  EXPECT_EQ(gets_within(1s), "2001:db8::ff:fe00:2 is at 2 to ff02::1 via 1");
  EXPECT_EQ(host->log, "using the IPv6 address 2001:db8::ff:fe00:2, gateway fe80::1\n");
  EXPECT_EQ(gets({syn6_from(far_peer), syn6_from(any_ip("2001:db8::9"))}), "2001:db8:7::7 via 1; who has 2001:db8::9");
  EXPECT_EQ(gets({neighbour_frame(any_ip("2001:db8::9"), rival_mac)}), "2001:db8::9 via 9");
  EXPECT_EQ(segment_of(last.bytes).offer.mss, 1340);
  EXPECT_FALSE(gets_within(1700s).contains("routers"));
}

TEST_F(NetIpv6, ATakenAddressIsLeftAloneAndTriedAgain) {
  for (const Frame& claim : {neighbour_frame(our_address6, rival_mac, 0x20), question({}, our_address6)}) {
    start(dual_settings());
    gets();
    gets({claim});
    host->wait(59s);
    EXPECT_EQ(own().address, Ip{});
    EXPECT_TRUE(host->log.contains("another machine on the link has the address 2001:db8::ff:fe00:2"));
    host->wait(2s);
    EXPECT_EQ(own().address, our_address6);
  }
}

TEST_F(NetIpv6, OurOwnProbeComingBackIsNoRival) {
  host->turn();
  host->turn({host->sent.at(1).bytes});
  host->wait(1s);
  EXPECT_EQ(own().link_local, our_link_local);
}

TEST_F(NetIpv6, LifetimesEndWhatARouterGave) {
  start_with({joined({prefix_option("2001:db8::", 300, 200), name_server_option("2001:db8::53", 50)}), 100});
  const Stream& ours = connect(far_peer);
  EXPECT_EQ(own().name_servers, std::vector{any_ip("2001:db8::53")});
  gets_within(49s);
  EXPECT_TRUE(own().name_servers.empty());
  EXPECT_TRUE(gets_within(50s).contains("routers"));
  EXPECT_EQ(own().gateway, Ip{});
  gets_within(199s);
  EXPECT_EQ(ours.ends, 0);
  gets_within(1s);
  EXPECT_EQ(own(), (Addressing6{.link_local = our_link_local}));
  EXPECT_EQ(ours.ends, 1);
}

TEST_F(NetIpv6, NoAdvertisementCutsAnAddressBelowTwoHours) {
  start_with({prefix_option("2001:db8::", UINT32_MAX, UINT32_MAX)});
  gets({Advertisement{prefix_option("2001:db8::", 0, 0)}.frame()});
  EXPECT_TRUE(own().on_link.empty());
  gets_within(2h - 1s);
  EXPECT_EQ(own().address, our_address6);
  gets_within(1s);
  EXPECT_EQ(own().address, Ip{});
}

TEST_F(NetIpv6, OnlyAWorseAddressGivesWay) {
  const auto address_after = [&](const Frame& options) {
    gets({Advertisement{options}.frame()});
    gets_within(1s);
    return describe(own().address);
  };
  EXPECT_EQ(address_after(joined({prefix_option("2001:db8:1::", 9, 9, 0x80), prefix_option("2001:db8:2::", 9, 10),
                                  prefix_option("2001:db8:3::", 9, 9, 0xC0, 56), prefix_option("fe80::"),
                                  prefix_option("ff02::")})),
            "::");
  EXPECT_EQ(address_after(prefix_option("fd00::")), "fd00::ff:fe00:2");
  EXPECT_EQ(address_after(prefix_option("2001:db8::")), "2001:db8::ff:fe00:2");
  EXPECT_EQ(address_after(joined({prefix_option("fd00::"), prefix_option("2001:db8:5::")})), "2001:db8::ff:fe00:2");
  EXPECT_EQ(address_after(joined({prefix_option("2001:db8:5::"), prefix_option("2001:db8::", 7200, 0)})),
            "2001:db8:5::ff:fe00:2");
  for (int number = 10; number < 50; ++number) {
    gets({Advertisement{prefix_option(fmt::format("2001:db8:{}::", number))}.frame()});
  }
  EXPECT_EQ(own().on_link.size(), Autoconfig::on_link_max);
}

TEST_F(NetIpv6, ARouterGivesWayToABetterOneOrWhenItLeavesOrFallsSilent) {
  const Ip second = any_ip("fe80::2");
  const auto gateway_after = [&](const Advertisement& advertisement) {
    gets({advertisement.frame()});
    return own().gateway;
  };
  start_with({});
  EXPECT_EQ(gateway_after({.from = second}), gateway_address6);
  EXPECT_EQ(gateway_after({.from = second, .flags = 0x08}), second);
  EXPECT_EQ(gateway_after({.routes_for_s = 0, .from = second}), Ip{});
  EXPECT_EQ(gateway_after({}), gateway_address6);
  gets_within(40s);
  EXPECT_TRUE(host->log.contains("the gateway fe80::1 does not answer neighbour discovery"));
  EXPECT_EQ(gateway_after({.from = second}), second);
}

TEST_F(NetIpv6, AStaticAddressWorksWithAGatewayOutsideItsPrefixAndHeedsNoRouter) {
  Settings settings = dual_settings();
  settings.ipv6->fixed = {any_ip("2001:db8::77"), 128};
  settings.ipv6->gateway = any_ip("2001:db8:ff::1");
  start(settings);
  EXPECT_EQ(gets(), "join ff02::1:ff00:2; join ff02::1:ff00:77; probe fe80::ff:fe00:2; probe 2001:db8::77");
  EXPECT_TRUE(gets_within(1s).ends_with("who has 2001:db8:ff::1"));
  EXPECT_EQ(
      gets({Advertisement{prefix_option("2001:db8::")}.frame(),
            neighbour_frame(settings.ipv6->gateway, rival_mac, 0x20), syn6_from(any_ip("2001:db8::9"), own().address)}),
      "2001:db8::9 via 9");
}

TEST_F(NetIpv6, NeighboursAreAnsweredAndOnlyAnOverridingAnswerMovesOne) {
  start_fixed();
  EXPECT_EQ(gets({question(far_peer, our_address6)}), "2001:db8::ff:fe00:2 is at 2 to 2001:db8:7::7 via 9");
  EXPECT_EQ(ip_of(last.bytes).payload[4], 0x60);
  EXPECT_EQ(gets({question({}, our_link_local)}), "fe80::ff:fe00:2 is at 2 to ff02::1 via 1");
  EXPECT_EQ(gets({question(far_peer, any_ip("2001:db8::1:0:2"))}), "");
  EXPECT_EQ(gets({neighbour_frame(gateway_address6, rival_mac, 0x40), ping6(far_peer)}), "echo to 2001:db8:7::7 via 1");
  EXPECT_EQ(gets({neighbour_frame(gateway_address6, rival_mac, 0x20), ping6(far_peer)}), "echo to 2001:db8:7::7 via 9");
  gets({neighbour_frame(our_address6, rival_mac, 0x20)});
  EXPECT_EQ(host->log, "another machine on the link claims our address 2001:db8::ff:fe00:2\n");
}

TEST_F(NetIpv6, OtherStacksFindNeighboursAndAnswerNone) {
  start_fixed();
  const Addressing6 shared = own();
  start({.is_first = false, .ipv6 = Ipv6Settings{}});
  EXPECT_EQ(gets_within(1min), "");
  host->stack.set_addressing(shared);
  EXPECT_EQ(gets({question(far_peer, our_address6), ping6(far_peer), syn6_from(far_peer)}), "who has fe80::1");
  const Frame answer = neighbour_frame(gateway_address6, gateway_mac);
  EXPECT_EQ(gets({answer}), "2001:db8:7::7 via 1");
  EXPECT_EQ(destination_of(answer).kind, Destination::Kind::every);
  EXPECT_EQ(destination_of(Advertisement{}.frame()).kind, Destination::Kind::first);
  for (const Frame& frame : {syn6_from(far_peer), too_big_frame(last.bytes, 1280)}) {
    EXPECT_EQ(destination_of(frame).flow, (Flow{far_peer, 40000, mqtt_port}));
  }
}

TEST_F(NetIpv6, QueriesForGroupsAreAnsweredInTheirVersion) {
  start_fixed();
  host->turn({group_query(28), group_query(28)});
  EXPECT_EQ(gets_within(1s), "member of ff02::1:ff00:2");
  host->turn({group_query(24)});
  EXPECT_EQ(gets_within(1s), "old member of ff02::1:ff00:2");
}

TEST_F(NetIpv6, PingIsEchoedFromTheAddressThatWasAsked) {
  start_fixed();
  EXPECT_EQ(gets({ping6(gateway_address6, our_address6)}), "echo to fe80::1 via 1");
  EXPECT_EQ(ip_of(last.bytes).header.from, our_address6);
  EXPECT_EQ(Frame(last.bytes.end() - 5, last.bytes.end()), (Frame{1, 2, 3, 4, 5}));
  EXPECT_EQ(gets({ping6(gateway_address6, all_nodes)}), "echo to fe80::1 via 1");
  EXPECT_EQ(ip_of(last.bytes).header.from, our_link_local);
}

TEST_F(NetIpv6, SegmentsFitTheLongerHeaderAndShrinkAtPacketTooBig) {
  start_fixed();
  host->send(connect(far_peer), stream(0, 1440));
  EXPECT_EQ(gets(), "2001:db8:7::7 via 1");
  EXPECT_EQ(last.bytes.size(), 14 + 1500);
  EXPECT_EQ(gets({too_big_frame(last.bytes, 1279)}), "");
  host->turn({too_big_frame(last.bytes, 1280)});
  EXPECT_EQ(host->sent.at(0).bytes.size(), 14 + 1280);
}

TEST_F(NetIpv6, TheCardIsToldWhereTheChecksumStarts) {
  start_fixed(true);
  host->send(connect(far_peer), stream(0, 5 * 1440));
  EXPECT_EQ(gets(), "2001:db8:7::7 via 1");
  EXPECT_EQ(last.segment_bytes, 1440);
  EXPECT_EQ(last.checksum_start, 54);
  put16(&last.bytes[54 + tcp_checksum_offset], Checksum{}.add(ip_of(last.bytes).payload).finish());
  EXPECT_TRUE(parse_tcp(ip_of(last.bytes), false));
}

TEST_F(NetIpv6, ANewAddressEndsOnlyTheConnectionsOfItsScope) {
  start_fixed();
  const Stream& four = connect(ip("192.0.2.7"));
  const Stream& near = connect(gateway_address6);
  Stream& moving = connect(far_peer);
  host->stack.detach(moving.handle);
  host->turn();
  const Stream& six = host->adopt(std::move(moving.moving));
  host->stack.set_addressing(Addressing{ip("10.0.0.3"), 24});
  host->turn();
  EXPECT_EQ((std::array{four.ends, near.ends, six.ends}), (std::array{1, 0, 0}));
  host->stack.set_addressing(Addressing6{.link_local = our_link_local});
  host->turn();
  EXPECT_EQ((std::array{four.ends, near.ends, six.ends}), (std::array{1, 0, 1}));
}

TEST_F(NetIpv6, ALinkThatIsTooNarrowGetsNone) {
  start({.uses_dhcp = false, .card_mtu = 1279, .ipv6 = Ipv6Settings{}});
  EXPECT_EQ(gets_within(5s), "");
  EXPECT_EQ(host->log, "IPv6 is off: it needs an MTU of at least 1280\n");
}

TEST_F(NetIpv6, BadPacketsAreCountedByReasonAndChangeNothing) {
  const Frame syn = syn6_from(far_peer);
  const Frame offer = prefix_option("2001:db8:9::");
  Frame bad_sum = ping6(far_peer);
  ++bad_sum.back();
  Frame no_sum = udp_frame({far_peer, 53, 40000}, Frame(12));
  put16(&no_sum[transport_offset6 + 6], 0);
  const Frame mapped_answer =
      joined({Frame{136, 0, 0, 0, 0x20, 0, 0, 0}, to_address(gateway_address).bytes, Frame{2, 1}, rival_mac});
  const std::vector<std::pair<Fault, Frame>> cases{
      {Fault::truncated, Frame(syn.begin(), syn.end() - 1)},
      {Fault::bad_ip_header, syn6_from(ip("10.0.0.9"), our_address6)},
      {Fault::bad_ip_header, with_extension(syn, Protocol::destination_options, {0x80, 4, 0, 0, 0, 0})},
      {Fault::bad_ip_header, with_extension(syn, Protocol::hop_options, {1, 5, 0, 0, 0, 0})},
      {Fault::fragment, with_extension(syn, Protocol::fragment, Frame(6))},
      {Fault::unknown_protocol, with_extension(syn, Protocol{43}, Frame(6))},
      {Fault::not_for_us, syn6_from(far_peer, all_nodes)},
      {Fault::not_for_us, syn6_from(far_peer, our_link_local)},
      {Fault::bad_source, syn6_from(any_ip("::1"))},
      {Fault::bad_source, ping6(all_nodes)},
      {Fault::bad_checksum, bad_sum},
      {Fault::bad_checksum, no_sum},
      {Fault::bad_icmp, question(far_peer, our_address6, 254)},
      {Fault::bad_icmp, icmp_frame(gateway_address6, mapped_answer, all_nodes, 255)},
      {Fault::bad_icmp, Advertisement{.options = offer, .hop_limit = 254}.frame()},
      {Fault::bad_icmp, Advertisement{.options = offer, .from = far_peer}.frame()},
      {Fault::bad_icmp, Advertisement{joined({offer, Frame(8)})}.frame()},
      {Fault::bad_icmp, Advertisement{Frame(offer.begin(), offer.end() - 8)}.frame()},
      {Fault::bad_icmp, group_query(26)},
  };
  start_with({prefix_option("2001:db8::")});
  const Addressing6 before = own();
  for (const auto& [fault, frame] : cases) {
    auto expected = host->counters().faults;
    ++expected.at(std::to_underlying(fault));
    EXPECT_EQ(gets({frame}), "");
    EXPECT_EQ(host->counters().faults, expected);
  }
  EXPECT_EQ(own(), before);
  EXPECT_EQ(gets({with_extension(syn, Protocol::destination_options, {0, 1, 3, 0, 0, 0})}), "2001:db8:7::7 via 1");
}

TEST_F(NetIpv6, DamagedPacketsLeaveAStackThatServes) {
  const Frame options = joined({prefix_option("2001:db8::"), mtu_option(1400), name_server_option("2001:db8::53", 60)});
  const std::array originals{Advertisement{options}.frame(),
                             question(far_peer, our_address6),
                             question({}, our_link_local),
                             neighbour_frame(gateway_address6, rival_mac),
                             group_query(28),
                             ping6(far_peer),
                             syn6_from(far_peer),
                             too_big_frame(tcp_frame({our_address6, mqtt_port, 40000}, {}, far_peer), 1300)};
  for (std::uint32_t seed = 0; seed < ternmq::test::seed_count(40) && !HasFailure(); ++seed) {
    SCOPED_TRACE(testing::Message() << "seed " << seed);
    std::mt19937 random(seed);
    start(automatic_settings());
    host->trusts_checksums = true;
    for (int count = 0; count < 500; ++count) {
      Frame frame = originals.at(random() % originals.size());
      damage(frame, random);
      const auto packet = parse_ip6(Bytes{frame}.subspan(std::min(frame.size(), ethernet_header_bytes)));
      if (packet && packet->header.protocol == Protocol::icmp6 && packet->payload.size() >= 4) {
        std::uint8_t* const sum_at = frame.data() + (packet->payload.data() - frame.data()) + 2;
        put16(sum_at, 0);
        put16(sum_at, icmp_sum(packet->header, packet->payload.size()).add(packet->payload).finish());
      }
      frame.shrink_to_fit();  // So that the sanitizer sees a read past its end.
      std::ignore = destination_of(frame);
      host->now += 20ms;
      host->turn({frame});
    }
    host->wait(2min);
    gets({question(any_ip("fe80::7"), our_link_local)});
    EXPECT_EQ(gets({syn6_from(any_ip("fe80::7"))}), "fe80::7 via 9");
  }
}

}  // namespace
}  // namespace ternmq::net::test
