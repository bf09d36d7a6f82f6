// Connecting out: TCP's active open, and the lookup of names.
#include <gtest/gtest.h>

#include <set>

#include "base/text.hpp"
#include "net/dhcp_server.hpp"
#include "net/host/dialer.hpp"
#include "net/router.hpp"
#include "support/fixtures.hpp"

namespace ternmq::net::test {
namespace {

constexpr std::uint8_t type_a = 1;
constexpr std::uint8_t type_cname = 5;
constexpr std::uint8_t type_aaaa = 28;
constexpr std::uint16_t plain_answer = 0x8180;

// The flow of a frame that we sent.
Flow flow_of(const Frame& ours) {
  const IpPacket packet = ip_of(ours);
  return {packet.header.to, load16(packet.payload, 2), load16(packet.payload, 0)};
}

Frame name(std::string_view dotted) {
  Frame bytes;
  for (const std::string_view label : split(dotted, '.')) {
    bytes = joined({bytes, Frame{static_cast<std::uint8_t>(label.size())}, to_bytes(label)});
  }
  return joined({bytes, Frame{0}});
}

Frame pointer_to(std::uint8_t offset) { return {0xC0, offset}; }
Frame asked_name() { return pointer_to(12); }

Frame record(const Frame& owner, std::uint8_t type, Bytes value) {
  return joined({owner, Frame{0, type, 0, 1, 0, 0, 0, 60, 0, static_cast<std::uint8_t>(value.size())}, value});
}

Frame address_record(const std::string& text, const Frame& owner = asked_name()) {
  const Address address = parse_address(text).value();
  return address.is_v4() ? record(owner, type_a, Bytes{address.bytes}.last(4))
                         : record(owner, type_aaaa, address.bytes);
}

Bytes datagram_of(const Frame& ours) { return parse_udp(ip_of(ours), false).value().payload; }

Frame reply_to(const Frame& question, const std::vector<Frame>& records, std::uint16_t flags = plain_answer) {
  Frame message = joined({datagram_of(question)});
  put16(put16(put16(&message[2], flags), 1), records.size());
  for (const Frame& each : records) {
    message = joined({message, each});
  }
  return message;
}

Frame answer(const Frame& question, const std::vector<Frame>& records, std::uint16_t flags = plain_answer) {
  return udp_frame(flow_of(question), reply_to(question, records, flags));
}

Frame syn_ack(const Frame& syn, std::uint8_t flags = flag::syn | flag::ack, std::uint32_t ack_ahead = 1) {
  return tcp_frame(flow_of(syn), {.seq = Seq{7000},
                                  .ack = segment_of(syn).seq + ack_ahead,
                                  .flags = flags,
                                  .window = 3000,
                                  .offer = {.mss = 1000, .window_shift = 8}});
}

Frame reset(const Frame& syn) { return syn_ack(syn, flag::rst | flag::ack); }

std::string describe_dialing(const Frame& frame) {
  const std::string peer = describe(flow_of(frame).remote);
  if (carries(frame, Protocol::udp)) {
    return (frame[frame.size() - 3] == type_a ? "A at " : "AAAA at ") + peer;
  }
  const Segment segment = segment_of(frame);
  if (segment.has(flag::syn | flag::rst)) {
    return (segment.has(flag::syn) ? "syn to " : "rst to ") + peer;
  }
  return segment.payload.empty() ? "ack" : std::to_string(segment.payload.size());
}

class NetDial : public testing::Test {
 protected:
  void SetUp() override { start(dual_settings()); }

  void start(Settings settings, const std::vector<std::string>& name_servers = {}) {
    std::ranges::transform(name_servers, std::back_inserter(settings.name_servers), any_ip);
    host = std::make_unique<Host>(settings);
    host->meet_gateways();
  }

  // TCP and DNS only.
  std::string gets(const std::vector<Frame>& frames = {}) {
    host->turn(frames);
    std::vector<Frame> fresh;
    std::string lines;
    for (const Host::Sent& each : std::exchange(host->sent, {})) {
      if (carries(each.bytes, Protocol::tcp) ||
          (carries(each.bytes, Protocol::udp) && flow_of(each.bytes).remote_port == 53)) {
        lines += (lines.empty() ? "" : "; ") + describe_dialing(each.bytes);
        fresh.push_back(each.bytes);
      }
    }
    sent = fresh.empty() ? sent : fresh;
    return lines;
  }

  std::string gets_within(Duration length) {
    host->wait(length);
    return gets();
  }

  std::string dial(std::string_view target, std::uint16_t port = mqtt_port) {
    host->dial(target, port);
    return gets();
  }

  [[nodiscard]] const std::string& outcome() const { return host->dials.back(); }

  std::unique_ptr<Host> host;
  std::vector<Frame> sent;  // The latest that were not none.
};

TEST_F(NetDial, OffersEveryOptionAndKeepsToThoseOfThePeer) {
  for (const auto& [peer, mss] : {std::pair<std::string, int>{"192.0.2.7", 1460}, {"2001:db8:7::7", 1440}}) {
    EXPECT_EQ(dial(peer), "syn to " + peer);
    const Frame syn = sent[0];
    const Segment offer = segment_of(syn);
    EXPECT_EQ(offer.flags, flag::syn);
    EXPECT_EQ(offer.offer.mss, mss);
    EXPECT_TRUE(offer.offer.permits_sack && offer.offer.window_shift && offer.timestamps);
    EXPECT_EQ(gets({syn_ack(syn)}), "ack");
    EXPECT_EQ(segment_of(sent[0]).ack, Seq{7001});
    EXPECT_FALSE(segment_of(sent[0]).timestamps);
    EXPECT_EQ(outcome(), "connected");
    EXPECT_EQ(gets({syn_ack(syn)}), "ack");
    host->send(host->streams.back(), stream(0, 9000));
    EXPECT_EQ(gets(), "1000; 1000; 1000");  // The window of a SYN is not scaled.
    gets({tcp_frame(flow_of(syn),
                    {.seq = Seq{7001}, .ack = offer.seq + 1, .flags = flag::ack, .payload = to_bytes("hello")})});
    EXPECT_EQ(host->streams.back().received, "hello");
  }
}

TEST_F(NetDial, SilenceIsRetriedAndGivenUpWithinThirtySeconds) {
  dial("192.0.2.7");
  const Seq first = segment_of(sent[0]).seq;
  for (const Duration gap : {1s, 2s, 4s, 8s}) {
    EXPECT_EQ(gets_within(gap - 2ms), "");
    EXPECT_EQ(gets_within(2ms), "syn to 192.0.2.7");
    EXPECT_EQ(segment_of(sent[0]).seq, first);
  }
  EXPECT_EQ(outcome(), "");
  EXPECT_EQ(gets_within(14s), "");
  EXPECT_EQ(outcome(), "192.0.2.7:1883 did not answer");
  EXPECT_EQ(host->counters().connections, 0);
  EXPECT_EQ(gets({syn_ack(sent[0])}), "rst to 192.0.2.7");
}

TEST_F(NetDial, OnlyAnAnswerToOurNumberCounts) {
  dial("192.0.2.7");
  const Frame syn = sent[0];
  Frame other = syn;
  ++other[transport_offset + 7];
  EXPECT_EQ(gets({syn_ack(syn, flag::rst), syn_ack(syn, flag::rst | flag::ack, 2), syn_ack(syn, flag::ack),
                  syn_ack(syn, flag::syn), error_frame(other, 3, 3), too_big_frame(syn, 600)}),
            "");
  EXPECT_EQ(gets({syn_ack(syn, flag::syn | flag::ack, 2)}), "rst to 192.0.2.7");
  EXPECT_EQ(outcome(), "");
  EXPECT_EQ(gets({syn_ack(syn), error_frame(syn, 3, 1)}), "ack");
  EXPECT_EQ(host->streams.at(0).ends, 0);
}

TEST_F(NetDial, ResetsAndIcmpErrorsEndItAtOnce) {
  const auto outcome_of = [&](const char* peer, int type, int code) {
    dial(peer);
    gets({type == 0 ? reset(sent[0])
                    : error_frame(sent[0], static_cast<std::uint8_t>(type), static_cast<std::uint8_t>(code))});
    return outcome();
  };
  EXPECT_EQ(outcome_of("192.0.2.7", 0, 0), "192.0.2.7:1883 refused the connection");
  EXPECT_EQ(outcome_of("192.0.2.7", 3, 3), "192.0.2.7:1883 refused the connection");
  EXPECT_EQ(outcome_of("192.0.2.7", 3, 1), "192.0.2.7:1883 cannot be reached (ICMP error)");
  EXPECT_EQ(outcome_of("2001:db8:7::7", 1, 4), "[2001:db8:7::7]:1883 refused the connection");
  EXPECT_EQ(outcome_of("2001:db8:7::7", 1, 0), "[2001:db8:7::7]:1883 cannot be reached (ICMP error)");
  EXPECT_EQ(host->counters().connections, 0);
}

TEST_F(NetDial, AConnectionThatIsNoLongerWantedIsReset) {
  host->refuses_late = true;
  dial("192.0.2.7");
  EXPECT_EQ(gets({syn_ack(sent[0])}), "rst to 192.0.2.7");
  EXPECT_EQ(host->counters().connections, 0);
}

TEST_F(NetDial, PortsAreScatteredOverThoseThatReachThisStackAndDialsAreLimited) {
  host->owns = [](const Flow& flow) { return flow.local_port % 64 == 5; };
  std::set<std::uint16_t> ports;
  std::set<std::uint32_t> numbers;
  for (std::size_t count = 0; count < Dialer::dials_max; ++count) {
    dial("192.0.2.7");
    EXPECT_TRUE(host->owns(flow_of(sent[0])));
    ports.insert(flow_of(sent[0]).local_port);
    numbers.insert(segment_of(sent[0]).seq.value >> 20);
  }
  EXPECT_EQ(ports.size(), Dialer::dials_max);
  EXPECT_GT(*ports.rbegin() - *ports.begin(), 30'000);
  EXPECT_GT(numbers.size(), 200);
  EXPECT_EQ(dial("192.0.2.7"), "");
  EXPECT_EQ(outcome(), "256 other connections are being opened");
  host->wait(30s);
  host->owns = [](const Flow&) { return false; };
  dial("192.0.2.7");
  EXPECT_EQ(outcome(), "no local port is free");
}

TEST_F(NetDial, WhatCannotWorkFailsWithoutAPacket) {
  start(fixed_settings(), {"192.0.2.53"});
  const std::vector<std::pair<std::string, std::string>> cases{{"127.0.0.1", "is not another machine's address"},
                                                               {"10.0.0.2", "is not another machine's address"},
                                                               {"2001:db8::9", "needs IPv6, which is off"},
                                                               {"LocalHost.", "has no localhost"},
                                                               {"", "is neither"},
                                                               {"a..b", "is neither"},
                                                               {"10.0.0.256", "is neither"},
                                                               {"[2001:db8::9]", "is neither"},
                                                               {std::string(64, 'a') + ".example", "is neither"}};
  for (const auto& [target, why] : cases) {
    EXPECT_EQ(dial(target), "");
    EXPECT_TRUE(outcome().contains(why)) << target << ": " << outcome();
  }
}

TEST_F(NetDial, ItWaitsForAnAddressAndStartsAgainWithANewOne) {
  start({.is_first = false});
  dial("192.0.2.7");
  dial("broker.example");
  gets_within(29s);
  EXPECT_EQ(host->dials, std::vector<std::string>(2, "this machine has no address yet"));
  dial("192.0.2.7");
  EXPECT_EQ(gets_within(10s), "");
  host->stack.set_addressing(Addressing{ip("10.0.0.3"), 24, {{.gateway = gateway_address}}});
  EXPECT_EQ(gets({arp_frame({false, gateway_mac, gateway_address})}), "syn to 192.0.2.7");
  host->stack.set_addressing(*fixed_settings().fixed);
  EXPECT_EQ(gets(), "syn to 192.0.2.7");
  gets({syn_ack(sent[0])});
  EXPECT_EQ(outcome(), "connected");
  dial("broker.example");
  gets_within(29s);
  EXPECT_TRUE(outcome().contains("set dns under [network]"));
}

TEST_F(NetDial, ANamesAddressesAreTriedInTurnWithTheVersionsAlternating) {
  start(dual_settings(), {"192.0.2.53"});
  EXPECT_EQ(dial("Broker.Example."), "A at 192.0.2.53; AAAA at 192.0.2.53");
  EXPECT_EQ(joined({datagram_of(sent[0]).subspan(2)}),
            joined({Frame{1, 0, 0, 1, 0, 0, 0, 0, 0, 0}, name("broker.example"), Frame{0, 1, 0, 1}}));
  EXPECT_NE(flow_of(sent[0]).local_port, flow_of(sent[1]).local_port);
  EXPECT_NE(load16(datagram_of(sent[0]), 0), load16(datagram_of(sent[1]), 0));
  const Frame four =
      answer(sent[0], {address_record("127.0.0.1"), address_record("192.0.2.7"), address_record("192.0.2.8")});
  EXPECT_EQ(destination_of(four).flow, flow_of(sent[0]));
  EXPECT_EQ(gets({four}), "");
  EXPECT_EQ(gets({answer(sent[1], {address_record("2001:db8:7::7"), address_record("2001:db8:7::8")})}),
            "syn to 2001:db8:7::7");
  EXPECT_EQ(gets({reset(sent[0])}), "syn to 2001:db8:7::8");
  gets_within(4s);
  EXPECT_EQ(gets_within(1s), "syn to 192.0.2.7");
  EXPECT_EQ(gets({reset(sent[0])}), "syn to 192.0.2.8");
  gets({syn_ack(sent[0])});
  EXPECT_EQ(outcome(), "connected");
  EXPECT_EQ(host->counters().connections, 1);
}

TEST_F(NetDial, AServerThatIgnoresOneVersionCostsHalfASecond) {
  start(dual_settings(), {"2001:db8:7::53"});
  dial("broker.example");
  EXPECT_EQ(gets({answer(sent[0], {address_record("192.0.2.7")})}), "");
  EXPECT_EQ(gets_within(500ms), "syn to 192.0.2.7");
}

TEST_F(NetDial, AliasesAreFollowedWithinAnAnswerAndBeyondIt) {
  start(fixed_settings(), {"192.0.2.53"});
  dial("broker.example");
  const Frame edge = joined({Frame{4, 'E', 'd', 'g', 'e'}, pointer_to(19)});
  EXPECT_EQ(gets({answer(sent[0], {address_record("192.0.2.66", name("other.example")),
                                   record(name("edge.example"), type_cname, name("far.test")),
                                   record(asked_name(), type_cname, edge)})}),
            "A at 192.0.2.53");
  EXPECT_TRUE(to_text(sent[0]).contains(to_text(name("far.test"))));
  EXPECT_EQ(
      gets({answer(sent[0], {record(asked_name(), 16, Frame{0}), record(asked_name(), type_cname, name("last.test")),
                             address_record("192.0.2.7", name("LAST.test"))})}),
      "syn to 192.0.2.7");
  dial("broker.example");
  gets({answer(sent[0], {record(asked_name(), type_cname, asked_name())})});
  EXPECT_EQ(outcome(), "the name leads through too many aliases");
}

TEST_F(NetDial, ServersAreAskedInTurnAndALateAnswerCounts) {
  start(fixed_settings(), {"192.0.2.53", "192.0.2.54"});
  EXPECT_EQ(dial("broker.example"), "A at 192.0.2.53");
  const Frame first = sent[0];
  EXPECT_EQ(gets_within(1s), "A at 192.0.2.54");
  EXPECT_EQ(gets({answer(sent[0], {}, plain_answer | 2)}), "A at 192.0.2.53");
  EXPECT_EQ(gets({error_frame(sent[0], 3, 3)}), "A at 192.0.2.54");
  EXPECT_EQ(gets({answer(first, {address_record("192.0.2.7")})}), "syn to 192.0.2.7");
  gets({reset(sent[0])});
  dial("broker.example");
  gets_within(10s);
  EXPECT_EQ(sent.size(), 5);
  EXPECT_EQ(outcome(), "no name server answered");
}

TEST_F(NetDial, EachRefusalOfAServerHasItsWords) {
  start(fixed_settings(), {"192.0.2.53"});
  const auto outcome_of = [&](std::uint16_t flags) {
    for (std::string asked = dial("broker.example"); !asked.empty();) {
      asked = gets({answer(sent[0], {}, flags)});
    }
    return outcome();
  };
  EXPECT_EQ(outcome_of(plain_answer), "the name has no IPv4 address, and IPv6 is off");
  EXPECT_EQ(outcome_of(plain_answer | 3), "the name does not exist");
  EXPECT_EQ(outcome_of(plain_answer | 5), "the name server 192.0.2.53 failed or refused the query");
  EXPECT_EQ(outcome_of(0x8100), "the name server 192.0.2.53 failed or refused the query");
  EXPECT_TRUE(outcome_of(plain_answer | 0x0200).contains("too long for UDP"));
}

TEST_F(NetDial, ForgedAndMalformedAnswersArePassedOver) {
  start(fixed_settings(), {"192.0.2.53"});
  dial("broker.example");
  const Frame question = sent[0];
  const Flow flow = flow_of(question);
  const Frame good = reply_to(question, {address_record("192.0.2.7")});
  const auto flipped = [&](std::size_t at, std::uint8_t bits) {
    Frame message = good;
    message.at(at) ^= bits;
    return message;
  };
  const std::string label(63, 'a');
  std::vector<Frame> bad{flipped(1, 1),
                         flipped(2, 0x80),
                         flipped(5, 2),
                         flipped(7, 2),
                         flipped(13, 1),
                         flipped(29, 2),
                         reply_to(question, {address_record("192.0.2.7", pointer_to(32))}),
                         reply_to(question, {address_record("192.0.2.7", pointer_to(200))}),
                         reply_to(question, {address_record("192.0.2.7", name(label + "a"))}),
                         reply_to(question, {address_record("192.0.2.7", name(fmt::format("{0}.{0}.{0}.{0}", label)))}),
                         reply_to(question, {record(asked_name(), type_a, Frame(5))}),
                         reply_to(question, {record(asked_name(), type_cname, Frame{0, 0})})};
  for (std::size_t size = 0; size < good.size(); ++size) {
    bad.push_back(joined({Bytes{good}.first(size)}));
  }
  for (const Frame& message : bad) {
    EXPECT_EQ(gets({udp_frame(flow, message)}), "");
  }
  EXPECT_EQ(host->counters().dropped(Fault::bad_dns), bad.size());
  EXPECT_EQ(gets({udp_frame({ip("192.0.2.54"), 53, flow.local_port}, good), udp_frame({flow.remote, 53, 1024}, good)}),
            "");
  EXPECT_EQ(gets({udp_frame(flow, good)}), "syn to 192.0.2.7");
}

TEST_F(NetDial, ServersComeFromTheSettingsElseTheLeaseElseTheRouter) {
  for (const bool is_set : {false, true}) {
    host = std::make_unique<Host>(
        Settings{.ipv6 = Ipv6Settings{}, .name_servers = std::vector<Ip>(is_set ? 1 : 0, ip("192.0.2.54"))});
    host->turn();
    DhcpQuestion discovery(host->sent.at(0).bytes);
    EXPECT_EQ(std::ranges::count(discovery.options[55], 6), 1);
    host->turn({Advertisement{joined({prefix_option("2001:db8::"), name_server_option("fe80::1", 600)})}.frame()});
    host->meet_gateways();
    EXPECT_EQ(dial("broker.example"), is_set ? "" : "A at fe80::1; AAAA at fe80::1");
    host->wait(29s);
    const Frame lease = joined({usual_lease, Frame{6, 8, 127, 0, 0, 1, 192, 0, 2, 53}});
    host->turn({dhcp_frame(DhcpAnswer::offer, discovery.id, lease), dhcp_frame(DhcpAnswer::ack, discovery.id, lease)});
    host->meet_gateway();
    EXPECT_TRUE(dial("broker.example").starts_with(is_set ? "A at 192.0.2.54" : "A at 192.0.2.53"));
  }
}

TEST_F(NetDial, DamagedAnswersStillEndEachDialOnceAndInTime) {
  for (std::uint32_t seed = 0; seed < ternmq::test::seed_count(20) && !HasFailure(); ++seed) {
    SCOPED_TRACE(testing::Message() << "seed " << seed);
    std::mt19937 random(seed);
    start(dual_settings(), {"192.0.2.53", "2001:db8:7::53"});
    host->trusts_checksums = true;
    host->dial("broker.example");
    const std::vector records{record(asked_name(), type_cname, joined({Frame{1, 'x'}, pointer_to(19)})),
                              address_record("192.0.2.7", pointer_to(44)),
                              address_record("2001:db8:7::7", pointer_to(44))};
    for (int step = 0; step < 59; ++step) {
      host->wait(500ms);
      for (const Host::Sent& ours : std::exchange(host->sent, {})) {
        const bool is_solicitation = carries(ours.bytes, Protocol::udp);
        for (int copy = 0; copy < 3 && (is_solicitation || carries(ours.bytes, Protocol::tcp)); ++copy) {
          Frame frame = is_solicitation ? reply_to(ours.bytes, records) : syn_ack(ours.bytes);
          damage(frame, random);
          frame = is_solicitation ? udp_frame(flow_of(ours.bytes), frame) : frame;
          frame.shrink_to_fit();  // So that the sanitizer sees a read past its end.
          host->turn({frame});
        }
      }
    }
    EXPECT_NE(outcome(), "");
    EXPECT_LE(host->counters().connections, host->streams.size());
  }
}

}  // namespace
}  // namespace ternmq::net::test
