#include "net/tcp/tcp.hpp"

#include <thread>

#include "net/conversation.hpp"

namespace ternmq::net::test {
namespace {

constexpr std::uint8_t fin = flag::fin | flag::ack;

Settings with_buffers(std::size_t bytes) {
  Settings settings = fixed_settings();
  settings.buffer_bytes_max = bytes;
  return settings;
}

class TcpOpening : public Conversation {
 protected:
  void flood(std::size_t count) {
    for (std::uint32_t i = 0; i < count; ++i) {
      host->turn({tcp_frame({Ipv4{0xC633'6400 + i % 200}, static_cast<std::uint16_t>(1 + i), mqtt_port},
                            {.flags = flag::syn})});
    }
  }
};

TEST_F(TcpOpening, AnswersOnlyTheOptionsThatWereOffered) {
  knock();
  EXPECT_EQ(last.offer.mss, 1460);
  EXPECT_EQ(last.offer.window_shift, 7);
  EXPECT_TRUE(last.offer.permits_sack && last.timestamps);
  EXPECT_TRUE(host->streams.empty());

  ++flow.remote_port;
  offer = {};
  uses_timestamps = false;
  Stream& plain = connect();
  EXPECT_FALSE(last.offer.window_shift || last.offer.permits_sack || last.timestamps);
  we_send(plain, 600);
  EXPECT_EQ(gets(), "0-600/2");
  EXPECT_EQ(last.payload.size(), 600 - 536);
}

TEST_F(TcpOpening, EachFlowHasItsOwnSequenceAndClockAndBothRise) {
  knock();
  const Segment first = last;
  says({.flags = flag::rst});
  host->wait(1s);
  knock();
  EXPECT_EQ(last.seq - first.seq, 250'000);
  EXPECT_EQ(last.timestamps->value - first.timestamps->value, 1000);
  ++flow.remote_port;
  knock();
  EXPECT_FALSE(last.seq.is_within(first.seq, first.seq + mib));
  EXPECT_GT(last.timestamps->value - first.timestamps->value, 100'000);
}

TEST_F(TcpOpening, RepeatsItsAnswerAndThenForgets) {
  knock();
  host->turn({syn()});
  EXPECT_EQ(gets(), "syn");
  EXPECT_EQ(gets_within(990ms), "");
  EXPECT_EQ(gets_within(40s), "syn; syn; syn");
  EXPECT_EQ(counters().connections, 0);
  says({});
  EXPECT_EQ(gets(), "rst");
}

TEST_F(TcpOpening, WrongAcknowledgementIsResetAndDataCompletesTheHandshake) {
  knock();
  says({.ack = 7});
  EXPECT_EQ(gets(), "rst");
  says({.size = 5, .ack = 0});
  EXPECT_EQ(gets(), "ack 5");
  EXPECT_EQ(host->streams.at(0).received, stream(0, 5));
}

TEST_F(TcpOpening, ClosedPortAndLateRefusalReset) {
  host->refuses_late = true;
  knock();
  says({});
  EXPECT_EQ(gets(), "rst");
  flow.local_port = 22;
  host->turn({syn()});
  EXPECT_EQ(gets(), "rst");
  EXPECT_EQ(last.ack, their_start);
  says({.flags = flag::rst});
  EXPECT_EQ(gets(), "");
  EXPECT_EQ(counters().connections, 0);
  host->turn(std::vector<Frame>(3000, syn()));
  EXPECT_NEAR(static_cast<double>(host->sent.size()), 2000, 2);
}

TEST_F(TcpOpening, IgnoredClientGetsNoAnswerAndLeavesNoState) {
  knock();
  host->admission = Admission::ignore;
  says({.size = 5});
  host->turn({syn()});
  EXPECT_EQ(gets_within(1min), "");
  EXPECT_EQ(counters().connections, 0);
  EXPECT_EQ(counters().ignored, 2);
}

TEST_F(TcpOpening, SynFloodTurnsToCookiesThatKeepTheOptions) {
  flood(3000);
  EXPECT_EQ(std::exchange(host->sent, {}).size(), 3000);
  EXPECT_EQ(counters().connections, Tcp::half_open_max);
  offer.mss = 1420;
  uses_timestamps = false;
  Stream& ours = connect();
  EXPECT_EQ(counters().cookies_accepted, 1);
  says({.window = 3});
  we_send(ours, 5000);
  EXPECT_EQ(gets(), "0-2840/2");
  says({.seq = 10, .size = 10});
  EXPECT_EQ(gets(), "ack 0 [10-20]");
}

TEST_F(TcpOpening, ValidCookieDoesNotLetARefusedClientIn) {
  flood(Tcp::half_open_max);
  host->sent.clear();
  knock();
  host->admission = Admission::ignore;
  says({});
  says({.seq = 0, .size = 100});
  EXPECT_EQ(gets(), "");
  EXPECT_EQ(counters().connections, Tcp::half_open_max);
  host->admission = Admission::accept;
  says({.seq = 0, .size = 100});
  EXPECT_EQ(gets(), "ack 100");
}

TEST_F(TcpOpening, FlowThatWasRefusedForWantOfTimeCannotRedeemItsCookieLater) {
  flood(Tcp::half_open_max);
  host->sent.clear();
  knock();
  host->has_time = false;
  says({});
  host->has_time = true;
  says({.seq = 0, .size = 100});
  EXPECT_EQ(gets(), "");
  EXPECT_EQ(counters().cookies_accepted, 0);
  connect();
  EXPECT_EQ(counters().cookies_accepted, 1);
}

TEST_F(TcpOpening, SynWithoutTimeForItGetsNoAnswerAndNoState) {
  host->has_time = false;
  flood(10);
  EXPECT_EQ(std::tuple(host->sent.size(), counters().connections), std::tuple(0, 0));
}

TEST_F(TcpOpening, ForgedOrStaleCookieOpensNothing) {
  flood(Tcp::half_open_max);
  host->sent.clear();
  knock();
  for (const int error : {1, 16, 32, 256, 1 << 30}) {
    says({.ack = error});
  }
  says({.seq = 1, .ack = 0});
  EXPECT_EQ(gets(), "");
  host->wait(129s);
  flood(Tcp::half_open_max + 1);
  says({});
  EXPECT_TRUE(host->streams.empty());
}

TEST_F(TcpOpening, ThousandsBehindOneAddressAreServedAndIdleOnesHoldNothing) {
  constexpr std::uint16_t clients = 5000;
  for (flow.remote_port = 1; flow.remote_port <= clients; ++flow.remote_port) {
    knock();
    says({.size = 3});
    we_send(host->streams.back(), 2);
    says({.ack = 2});
    ASSERT_EQ(gets(), "ack 3; 0-2 ack 3");
  }
  EXPECT_EQ(counters().connections, clients);
  EXPECT_EQ(counters().buffered_bytes, 0);
  EXPECT_EQ(gets_within(1h), "");
}

using TcpReceiving = Conversation;

TEST_F(TcpReceiving, BytesComeStraightFromTheFrameAndTheReplyCarriesTheAck) {
  Stream& ours = connect();
  const std::vector<Frame> frames{frame({.size = 20})};
  host->on_bytes = [&](Stream&, Bytes bytes) {
    EXPECT_EQ(&bytes.back(), &frames[0].back());
    host->send(ours, stream(0, 4));
  };
  host->turn(frames);
  EXPECT_EQ(gets(), "0-4 ack 20");
  EXPECT_EQ(last.window << 7, 4 * mib);
}

TEST_F(TcpReceiving, OneAckEndsTheTurnSoThatNagleNeverWaits) {
  connect();
  host->turn({frame({.size = 10}), frame({.size = 1000}), frame({.size = 10})});
  EXPECT_EQ(gets(), "ack 1020");
  says({});
  EXPECT_EQ(gets_within(1s), "");
}

TEST_F(TcpReceiving, TakesAJoinedFrameWithATrustedChecksum) {
  const Stream& ours = connect();
  Frame joined = frame({.size = 65'483});
  joined[transport_offset + tcp_checksum_offset] ^= 1;
  host->turn({joined});
  EXPECT_EQ(counters().dropped(Fault::bad_checksum), 1);
  host->trusts_checksums = true;
  host->turn({joined});
  EXPECT_EQ(gets(), "ack 65483");
  EXPECT_EQ(ours.received, stream(0, 65'483));
}

TEST_F(TcpReceiving, ReportsHolesAtOnceWithTheNewestBlockFirst) {
  const Stream& ours = connect();
  host->turn({frame({.seq = 1000, .size = 1000}), frame({.seq = 5000, .size = 1000})});
  EXPECT_EQ(gets(), "ack 0 [1000-2000]; ack 0 [5000-6000] [1000-2000]");
  says({.seq = 3000, .size = 1000});
  EXPECT_EQ(gets(), "ack 0 [3000-4000] [5000-6000] [1000-2000]");
  says({.seq = 1500, .size = 2000});
  EXPECT_EQ(gets(), "ack 0 [1000-4000] [5000-6000]");
  EXPECT_EQ(ours.received, "");
  says({.seq = 0, .size = 1200});
  EXPECT_EQ(gets(), "ack 4000 [5000-6000]");
  says({.seq = 4000, .size = 1000});
  EXPECT_EQ(gets(), "ack 6000");
  EXPECT_EQ(ours.received, stream(0, 6000));
  EXPECT_EQ(counters().buffered_bytes, 0);
}

TEST_F(TcpReceiving, ReportsDuplicatesAndDeliversThemOnce) {
  const Stream& ours = connect();
  says({.size = 2000});
  says({.seq = 0, .size = 1000});
  says({.seq = 1500, .size = 1000});
  EXPECT_EQ(gets(), "ack 2000; ack 2000 [0-1000]; ack 2500 [1500-2000]");
  says({.seq = 3000, .size = 2000});
  says({.seq = 3000, .size = 1000});
  EXPECT_EQ(gets(), "ack 2500 [3000-5000]; ack 2500 [3000-4000] [3000-5000]");
  EXPECT_EQ(ours.received, stream(0, 2500));
}

TEST_F(TcpReceiving, FinBehindAHoleWaitsForIt) {
  const Stream& ours = connect();
  says({.seq = 100, .size = 100, .flags = fin});
  EXPECT_EQ(ours.ends, 0);
  says({.seq = 0, .size = 100});
  EXPECT_EQ(gets(), "ack 0 [100-200]; ack 201");
  says({.size = 10});
  EXPECT_EQ(ours.received, stream(0, 200));
  EXPECT_EQ(ours.ends, 1);
}

TEST_F(TcpReceiving, OldTimestampIsRefusedUntilOursHasExpired) {
  const Stream& ours = connect();
  says({.size = 10, .stamp_age = 1s});
  EXPECT_EQ(gets(), "ack 0");
  host->now += 25 * 24h;  // The peer's clock has gone half way round.
  says({.seq = 0, .size = 10});
  EXPECT_EQ(ours.received, stream(0, 10));
}

TEST_F(TcpReceiving, BlindSegmentsAreChallengedAndTheChallengesLimited) {
  const Stream& ours = connect();
  for (const Say& blind : {Say{.seq = 500, .flags = flag::rst}, Say{.seq = 500, .flags = flag::syn},
                           Say{.seq = 0, .size = 10, .ack = 1}, Say{.seq = 0, .size = 10, .ack = -100'000'000}}) {
    after(1s, blind);
    says(blind);
    EXPECT_EQ(gets(), "ack 0");
  }
  after(1s, {.seq = 10 * mib, .flags = flag::rst});
  EXPECT_EQ(gets(), "");
  EXPECT_EQ(ours.ends + ours.received.size(), 0);
  says({.seq = 0, .flags = flag::rst});
  EXPECT_EQ(ours.ends, 1);
}

TEST_F(TcpReceiving, AnswersEveryKeepAlive) {
  connect();
  says({.size = 10});
  says({.seq = 9});
  says({.seq = 9});
  EXPECT_EQ(gets(), "ack 10; ack 10; ack 10");
}

TEST_F(TcpReceiving, PauseLetsTheWindowCloseAndResumeDeliversInPieces) {
  Stream& ours = connect();
  says({.size = 1024});
  host->stack.pause(ours.handle);
  for (std::size_t sent = 0; sent <= 4 * mib; sent += 32 * kib) {
    host->sent.clear();
    says({.size = 32 * kib});
  }
  EXPECT_EQ(gets(), fmt::format("ack {} shut", 1024 + 4 * mib));
  EXPECT_EQ(ours.received.size(), 1024);

  host->on_bytes = [&](Stream&, Bytes) { host->stack.pause(ours.handle); };
  host->stack.resume(ours.handle);
  host->turn();
  EXPECT_EQ(ours.received.size(), 1024 + 64 * kib);
  host->on_bytes = [](Stream&, Bytes) {};
  host->stack.resume(ours.handle);
  host->turn();
  EXPECT_TRUE(ours.received == stream(0, 1024 + 4 * mib));
  gets();
  EXPECT_GE(last.window << 7, 2 * mib);
}

TEST_F(TcpReceiving, BytesBeforeAResetStillArrive) {
  const Stream& ours = connect();
  host->stack.pause(ours.handle);
  says({.size = 100});
  says({.seq = 200, .size = 100});
  says({.seq = 100, .flags = flag::rst});
  EXPECT_EQ(ours.ends, 0);
  host->stack.resume(ours.handle);
  host->turn();
  EXPECT_EQ(ours.received, stream(0, 100));
  EXPECT_EQ(ours.ends, 1);
}

TEST_F(TcpReceiving, FullBuffersRefuseWhatWouldBeKeptButNotWhatFlows) {
  start(with_buffers(2048));
  const Stream& ours = connect();
  says({.seq = 1000, .size = 2000});
  says({.seq = 4000, .size = 1000});
  says({.seq = 0, .size = 1000});
  EXPECT_EQ(gets(), "ack 0 [1000-3000]; ack 0 [1000-3000]; ack 3000");
  host->stack.pause(ours.handle);
  says({.seq = 3000, .size = 3000});
  EXPECT_EQ(gets(), "ack 3000 shut");
  host->stack.resume(ours.handle);
  EXPECT_EQ(gets_within(0s), "ack 3000");
  EXPECT_EQ(counters().segments_without_room, 2);
}

TEST_F(TcpReceiving, BytesBehindHolesLeaveOthersTheirShareOfTheBuffers) {
  start(with_buffers(mib));
  connect();
  for (std::int64_t at = 1; at < 1'000'000; at += 1000) {
    says({.seq = at, .size = 1000});
  }
  EXPECT_LT(counters().buffered_bytes, mib / 4 * 3);
}

TEST_F(TcpReceiving, ScatteredBytesAreBounded) {
  connect();
  for (std::int64_t i = 1; i <= ReassemblyQueue::runs_max + 10; ++i) {
    says({.seq = 2 * i, .size = 1});
  }
  EXPECT_EQ(counters().segments_without_room, 10);
}

TEST_F(TcpReceiving, HoleThatStaysOpenDoesNotHoldMemoryForGood) {
  connect();
  says({.seq = 1000, .size = 1000});
  says({.seq = 5000, .size = 1000});
  after(20s, {.seq = 0, .size = 1000});
  after(20s, {.seq = 2000, .size = 10});
  EXPECT_TRUE(gets().ends_with("ack 2010 [5000-6000]"));
  after(11s, {.seq = 2010, .size = 10});
  EXPECT_EQ(gets(), "ack 2020");
  EXPECT_EQ(counters().buffered_bytes, 0);
}

using TcpSending = Conversation;

TEST_F(TcpSending, SlowStartCountsBytes) {
  Stream& ours = connect();
  we_send(ours, 100'000);
  EXPECT_EQ(gets(), "0-10000/10");
  after(10ms, {.ack = 10'000});
  EXPECT_EQ(gets(), "10000-30000/20");
  for (int ack = 10'100; ack <= 11'000; ack += 100) {  // Split acknowledgements earn no more than a whole one.
    says({.ack = ack});
  }
  EXPECT_EQ(gets(), "30000-32000/2");
  EXPECT_EQ(ours.sends_done, 0);
  after(10ms, {.ack = 32'000});
  EXPECT_EQ(ours.sends_done, 1);
}

TEST_F(TcpSending, SmallSendsLeaveAtOnceAndDoNotGrowTheWindow) {
  Stream& ours = connect();
  for (int end = 10; end <= 1000; end += 10) {
    we_send(ours, 10);
    ASSERT_EQ(gets(), fmt::format("{}-{}", end - 10, end));
  }
  says({.ack = 1000});
  we_send(ours, 20'000);
  EXPECT_EQ(gets(), "1000-11000/10");
}

TEST_F(TcpSending, WindowShrinksBackWhileIdle) {
  Stream& ours = connect();
  we_send(ours, 30'000);
  after(10ms, {.ack = 10'000});
  after(10ms, {.ack = 30'000});
  gets_within(5s);
  we_send(ours, 30'000);
  EXPECT_EQ(gets(), "30000-40000/10");
}

TEST_F(TcpSending, OffloadingCardGetsOneFrameAndThePseudoHeadersSum) {
  start(fixed_settings(), true);
  we_send(connect(), 20'000);
  const Host::Sent sent = host->sent.at(0);
  EXPECT_EQ(gets(), "0-10000");
  EXPECT_EQ(sent.segment_bytes, 1000);
  EXPECT_EQ(sent.checksum_start, transport_offset);
  Frame finished = sent.bytes;
  put16(&finished[transport_offset + tcp_checksum_offset], Checksum{}.add(ip_of(sent.bytes).payload).finish());
  EXPECT_TRUE(parse_tcp(ip_of(finished), false));
}

TEST_F(TcpSending, LossIsRepairedAndTheRateFallsInProportion) {
  we_send(connect(), 100'000);
  after(10ms, {.ack = 10'000});
  EXPECT_EQ(gets(), "0-30000/30");
  after(10ms, {.sacks = {{11'000, 14'000}}});
  EXPECT_EQ(gets(), "10000-11000; 30000-32000/2");
  says({.sacks = {{11'000, 24'000}}});
  says({.sacks = {{11'000, 30'000}}});
  EXPECT_EQ(gets(), "32000-43000/11");  // 14 in flight: seven tenths of 20.
  after(10ms, {.ack = 43'000});
  EXPECT_EQ(gets(), "43000-58000/15");
  EXPECT_EQ(counters().recoveries, 1);
}

TEST_F(TcpSending, SlightReorderingIsNotLoss) {
  we_send(connect(), 10'000);
  gets();
  after(10ms, {.sacks = {{1000, 3000}}});
  after(2ms, {.ack = 3000});
  says({.sacks = {{4000, 10'000}}});  // Now that the path is known to reorder, no count of segments is proof.
  EXPECT_EQ(gets_within(1ms), "");
  EXPECT_EQ(gets_within(3ms), "3000-4000");
}

TEST_F(TcpSending, LostRetransmissionIsFoundWithoutATimeout) {
  we_send(connect(), 100'000);
  gets();
  after(10ms, {.sacks = {{1000, 10'000}}});
  EXPECT_EQ(gets(), "0-1000; 10000-16000/6");
  after(10ms, {.sacks = {{1000, 11'000}}});
  EXPECT_EQ(gets(), "0-1000; 16000-17000");
  EXPECT_EQ(counters().timeouts, 0);
}

TEST_F(TcpSending, TailLossIsProbedAfterTwoRoundTrips) {
  we_send(connect(), 4000);
  EXPECT_EQ(gets_within(21ms), "0-4000/4");
  EXPECT_EQ(gets_within(2ms), "3000-4000");
  after(10ms, {.sacks = {{3000, 4000}}});
  EXPECT_EQ(gets(), "0-2000/2");
  EXPECT_EQ(counters().timeouts, 0);
}

TEST_F(TcpSending, ProbeThatRepairsALossCostsAReductionAndANeedlessOneDoesNot) {
  for (const bool was_spurious : {true, false}) {
    ++flow.remote_port;
    Stream& ours = connect();
    we_send(ours, 4000);
    host->wait(25ms);
    we_send(ours, 1000);
    says({.ack = 4000, .sacks = {{was_spurious ? 3000 : 0, was_spurious ? 4000 : 0}}});
    says({.ack = 5000});
    EXPECT_EQ(counters().recoveries, was_spurious ? 0 : 1);
    gets();
  }
}

TEST_F(TcpSending, LostSmallSegmentsAreResentAsOne) {
  Stream& ours = connect();
  for (int i = 0; i < 60; ++i) {
    we_send(ours, 10);
  }
  gets();
  after(10ms, {.sacks = {{500, 600}}});
  EXPECT_EQ(gets(), "0-500/2");  // A frame gathers 32 buffers.
}

TEST_F(TcpSending, WithoutSackThreeDuplicatesAndPartialAcksRepair) {
  offer.permits_sack = false;
  we_send(connect(), 10'000);
  after(10ms, {.ack = 1000});
  says({});
  says({});
  EXPECT_EQ(gets(), "0-10000/10");
  says({});
  EXPECT_EQ(gets(), "1000-2000");
  after(10ms, {.ack = 8000});
  EXPECT_EQ(gets(), "8000-9000");
}

TEST_F(TcpSending, TimeoutsBackOffAndEndInAFailedSend) {
  Stream& ours = connect();
  we_send(ours, 100'000);
  EXPECT_EQ(gets_within(220ms), "0-11000/11");  // The last is the probe.
  EXPECT_EQ(gets_within(20ms), "0-1000");
  EXPECT_EQ(gets_within(400ms), "");
  EXPECT_EQ(gets_within(20ms), "0-1000");
  host->wait(4min);
  EXPECT_EQ(ours.ends, 0);
  EXPECT_TRUE(gets_within(2min).ends_with("rst"));
  EXPECT_EQ(ours.sends_failed, 1);
  EXPECT_EQ(ours.ends, 1);
  EXPECT_EQ(counters().buffered_bytes, 0);
  we_send(ours, 1);
  EXPECT_EQ(ours.sends_failed, 2);
  EXPECT_EQ(ours.ends, 1);
}

TEST_F(TcpSending, PeerThatForgetsWhatItSackedGetsItAgain) {
  we_send(connect(), 4000);
  after(10ms, {.sacks = {{1000, 4000}}});
  after(10ms, {.ack = 1000});
  EXPECT_EQ(gets(), "0-4000/4; 0-1000");
  EXPECT_EQ(gets_within(250ms), "1000-2000");
  after(10ms, {.ack = 2000});
  EXPECT_EQ(gets(), "2000-4000/2");
}

TEST_F(TcpSending, NeedlessRecoveryIsUndoneByADuplicateReport) {
  uses_timestamps = false;
  offer.mss = 1000;
  we_send(connect(), 100'000);
  after(10ms, {.sacks = {{1000, 10'000}}});
  says({.ack = 10'000});
  EXPECT_EQ(counters().recoveries_undone, 0);
  gets();
  says({.sacks = {{0, 1000}}});
  EXPECT_EQ(counters().recoveries_undone, 1);
  EXPECT_TRUE(gets().ends_with("-20000/2"));
}

TEST_F(TcpSending, AcksThatWaitedOutAStallComeBeforeTheTimers) {
  we_send(connect(), 30'000);
  gets();
  host->now += 1500ms;
  says({.ack = 10'000, .echo_age = 1500ms});
  EXPECT_EQ(gets(), "10000-30000/20");
  EXPECT_EQ(counters().retransmissions, 0);
}

TEST_F(TcpSending, TimeoutsDuringAStallOfThePathAreUndone) {
  for (const bool stamps : {true, false}) {
    ++flow.remote_port;
    uses_timestamps = stamps;
    offer.mss = stamps ? 1012 : 1000;
    we_send(connect(), 100'000);
    EXPECT_EQ(gets_within(1400ms), "0-11000/11; 0-1000; 0-1000");
    says({.ack = 1000, .echo_age = 1400ms});
    says({.ack = 11'000, .echo_age = 1400ms});
    gets();
    EXPECT_GE(last.end() - our_start, 31'000) << stamps;
    EXPECT_EQ(counters().recoveries, 0);
    EXPECT_EQ(counters().recoveries_undone, stamps ? 1 : 2);
    says({.flags = flag::rst});
  }
}

TEST_F(TcpSending, ShutWindowIsProbedForAsLongAsThePeerAnswers) {
  Stream& ours = connect();
  says({.window = 2});
  we_send(ours, 5000);
  EXPECT_EQ(gets(), "0-2000/2");  // The 48 bytes left would be a silly segment.
  says({.ack = 2000, .window = 0});
  EXPECT_EQ(gets_within(250ms), "ack 0");
  EXPECT_EQ(last.seq, our_start + 1999);
  for (int minute = 0; minute < 20; ++minute) {
    after(1min, {});
  }
  gets();
  says({.window = 2});
  EXPECT_EQ(gets(), "2000-4000/2");
  says({.ack = 4000, .window = 0});
  EXPECT_TRUE(gets_within(6min).ends_with("rst"));
  EXPECT_EQ(ours.ends, 1);
}

TEST_F(TcpSending, ShortMemoryHoldsSendersBackAndEvictsOnlyThoseThatStopped) {
  start(with_buffers(128 * kib));
  Stream& stuck = connect();
  says({.window = 0});
  we_send(stuck, 100'000);
  ++flow.remote_port;
  Stream& healthy = connect();
  says({.window = 64});
  we_send(healthy, 1000);
  EXPECT_EQ(healthy.sends_done, 0);
  says({.ack = 1000});
  EXPECT_EQ(healthy.sends_done, 1);
  host->wait(15s);
  EXPECT_EQ(stuck.sends_failed, 1);
  EXPECT_EQ(healthy.ends, 0);
  EXPECT_EQ(counters().buffered_bytes, 0);
  EXPECT_TRUE(host->log.contains("reset 192.0.2.7:40000: it is not accepting data"));
}

TEST_F(TcpSending, RouterLowersTheSegmentSizeOnlyForBytesInFlight) {
  Stream& ours = connect();
  we_send(ours, 1000);
  gets();
  const Frame acknowledged = last_frame;
  we_send(ours, 2000);
  says({.ack = 1000});
  gets();
  const Frame in_flight = last_frame;
  host->turn({too_big_frame(acknowledged, 852)});
  EXPECT_EQ(gets(), "");
  EXPECT_EQ(counters().dropped(Fault::bad_icmp), 1);
  EXPECT_EQ(destination_of(too_big_frame(in_flight, 852)).flow, flow);
  host->turn({too_big_frame(in_flight, 852)});
  EXPECT_EQ(gets(), "1000-3000/4");
  host->turn({too_big_frame(in_flight, 68)});
  gets();
  says({.ack = 3000});
  we_send(ours, 1048);
  EXPECT_EQ(gets(), "3000-4048/2");  // It goes no lower than an MTU of 576.
  EXPECT_EQ(counters().recoveries, 0);
  says({.ack = 4048});
  host->wait(12min);
  we_send(ours, 1000);
  EXPECT_EQ(gets(), "4048-5048");
}

TEST_F(TcpSending, ReportsThatLowerTheMtuByteByByteCutFewTimes) {
  we_send(connect(), 5000);
  gets();
  const Frame in_flight = last_frame;
  for (std::uint16_t mtu = 1051; mtu >= 576; --mtu) {
    host->turn({too_big_frame(in_flight, mtu)});
  }
  EXPECT_LE(counters().mtu_reductions, 8);
}

TEST_F(TcpSending, ProbesStopUntilTheRoundTripIsMeasuredAgain) {
  uses_timestamps = false;
  Stream& ours = connect();
  for (int sent = 10; sent <= 100; sent += 10) {
    we_send(ours, 10);
    after(300ms, {.ack = sent});
    host->wait(1s);
  }
  EXPECT_LE(counters().retransmissions, 3);
}

TEST_F(TcpSending, WindowReopensAfterBytesWereDroppedForLackOfRoom) {
  start(with_buffers(2048));
  Stream& ours = connect();
  host->stack.pause(ours.handle);
  says({.seq = 0, .size = 3000, .window = 0});
  says({.seq = 3000, .size = 3000});
  we_send(ours, 100);
  gets();
  says({.seq = 0, .window = 64});
  EXPECT_EQ(gets(), "0-100");
}

TEST_F(TcpSending, LowerMtuHoldsForOpenConnections) {
  Stream& ours = connect();
  Addressing addressing = host->stack.addresses().v4;
  addressing.mtu = 852;
  host->stack.set_addressing(addressing);
  we_send(ours, 2400);
  EXPECT_EQ(gets(), "0-2400/3");
  EXPECT_EQ(last.payload.size(), 800);
}

TEST_F(TcpSending, SilentBlackHoleGetsSmallerSegments) {
  offer.mss = 1460;
  we_send(connect(), 1448);
  EXPECT_EQ(gets_within(1500ms), "0-1448; 0-1448; 0-1448; 0-1448");
  EXPECT_EQ(gets_within(1s), "0-1200");
  EXPECT_EQ(gets_within(6s), "0-1200; 0-524");
}

TEST_F(TcpSending, FullRingLosesNothingAndIsNotCongestion) {
  Stream& ours = connect();
  host->ring_room = 3;
  we_send(ours, 8000);
  EXPECT_TRUE(host->stack.awaits_ring());
  after(10ms, {.size = 5, .ack = 3000});
  EXPECT_EQ(gets_within(3s), "0-3000/3");
  host->ring_room = SIZE_MAX;
  EXPECT_EQ(gets_within(0s), "3000-8000/5 ack 5");
  EXPECT_FALSE(host->stack.awaits_ring());
  EXPECT_EQ(counters().timeouts + counters().retransmissions, 0);
}

TEST_F(TcpSending, ConnectionsShareATightRingInTurn) {
  for (flow.remote_port = 1; flow.remote_port <= 4; ++flow.remote_port) {
    connect();
  }
  host->ring_room = 0;
  for (Stream& ours : host->streams) {
    we_send(ours, 10'000);
  }
  std::string order;
  for (int turn = 0; turn < 6; ++turn) {
    host->ring_room = 2;
    host->turn();
  }
  for (const Host::Sent& sent : host->sent) {
    order += std::to_string(segment_of(sent.bytes).to_port);
  }
  EXPECT_EQ(order, "112233441122");
}

TEST_F(TcpSending, EndedConnectionsDoNotPileUpBehindAStuckRing) {
  host->ring_room = 0;
  Flow other = flow;
  host->turn({syn()});
  for (other.remote_port = 1; other.remote_port < 500; ++other.remote_port) {
    host->turn({tcp_frame(other, {.flags = flag::syn}), tcp_frame(other, {.seq = Seq{1}, .flags = flag::rst})});
  }
  EXPECT_LT(counters().connections, 5);
  host->ring_room = SIZE_MAX;
  EXPECT_EQ(gets_within(0s), "syn");
}

using TcpClosing = Conversation;

TEST_F(TcpClosing, PeerClosesFirstAndStillGetsOurBytes) {
  Stream& ours = connect();
  says({.flags = fin});
  EXPECT_EQ(ours.ends, 1);
  we_send(ours, 10);
  host->stack.close(ours.handle);
  EXPECT_EQ(gets_within(0s), "ack 1; 0-10 ack 1; fin 10 ack 1");
  says({.ack = 11});
  EXPECT_EQ(counters().connections + counters().orphans, 0);
}

TEST_F(TcpClosing, FinishingKeepsReceivingAndALostFinIsRepeated) {
  const Stream& ours = connect();
  host->stack.finish_sending(ours.handle);
  EXPECT_EQ(gets_within(300ms), "fin 0 ack 0; fin 0 ack 0");
  says({.size = 10, .ack = 1});
  EXPECT_EQ(ours.received, stream(0, 10));
  EXPECT_EQ(gets_within(1h), "ack 10");
}

TEST_F(TcpClosing, CloseDeliversWhatIsQueuedThenWaitsOutStragglers) {
  Stream& ours = connect();
  we_send(ours, 12'000);
  host->stack.close(ours.handle);
  says({.ack = 10'000});
  EXPECT_EQ(gets(), "0-12000/12; fin 12000 ack 0");
  says({.ack = 12'001, .flags = fin});
  after(50s, {.seq = 0, .flags = fin});
  EXPECT_EQ(gets(), "ack 1; ack 1 [0-1]");
  EXPECT_EQ(ours.ends, 0);
  host->wait(11s);
  EXPECT_EQ(counters().connections + counters().orphans, 0);
}

TEST_F(TcpClosing, ADeviceThatRebootsWithTheSamePortAndNumberGetsIn) {
  uses_timestamps = false;
  host->stack.close(connect().handle);
  host->turn();
  says({.ack = 1, .flags = fin});
  gets();
  host->turn({syn()});
  EXPECT_EQ(gets(), "ack 1");
  says({.seq = 1, .flags = flag::rst});
  knock();
}

TEST_F(TcpClosing, APeerThatVanishedIsFoundOutWithinHours) {
  const Stream& ours = connect();
  EXPECT_EQ(gets_within(119min), "");
  for (int minutes = 0; minutes < 600; minutes += 10) {
    if (!gets_within(10min).empty()) {
      EXPECT_EQ(last.seq, our_start - 1);
      says({});
    }
  }
  EXPECT_EQ(ours.ends, 0);
  EXPECT_TRUE(gets_within(250min).ends_with("ack 0; ack 0; rst"));
  EXPECT_EQ(ours.ends, 1);
}

TEST_F(TcpClosing, BothCloseAtOnce) {
  host->stack.close(connect().handle);
  host->turn();
  says({.flags = fin});
  says({.ack = 1});
  EXPECT_EQ(gets_within(59s), "fin 0 ack 0; ack 1");
  EXPECT_EQ(counters().connections, 1);
}

TEST_F(TcpClosing, NewerSynReopensAWaitingFlowAndAnOlderOneDoesNot) {
  host->stack.close(connect().handle);
  host->turn();
  says({.ack = 1, .flags = fin});
  gets();
  says({.seq = 0, .flags = flag::syn, .stamp_age = 1s});
  EXPECT_EQ(gets(), "ack 1");
  host->wait(5ms);
  connect();
  says({.size = 3});
  EXPECT_EQ(host->streams.at(1).received, stream(0, 3));
}

TEST_F(TcpClosing, WaitingConnectionsAreBounded) {
  for (flow.remote_port = 1; flow.remote_port <= Tcp::time_wait_max + 50; ++flow.remote_port) {
    knock();
    says({});
    host->stack.close(host->streams.back().handle);
    host->turn();
    says({.ack = 1, .flags = fin});
    host->sent.clear();
  }
  EXPECT_EQ(counters().connections, Tcp::time_wait_max);
}

TEST_F(TcpClosing, OrphansAreBounded) {
  for (flow.remote_port = 1; flow.remote_port <= Tcp::orphans_max + 1; ++flow.remote_port) {
    knock();
    says({});
    host->stack.close(host->streams.back().handle);
    ASSERT_EQ(gets_within(0s), flow.remote_port <= Tcp::orphans_max ? "fin 0 ack 0" : "rst");
  }
}

TEST_F(TcpClosing, UnreadOrLaterBytesReset) {
  const Stream& ours = connect();
  host->stack.pause(ours.handle);
  says({.size = 10});
  host->stack.close(ours.handle);
  EXPECT_EQ(gets_within(0s), "ack 10; rst");
  host->stack.close(connect().handle);
  host->turn();
  says({.size = 10});
  EXPECT_EQ(gets(), "fin 0 ack 0; rst");
  EXPECT_EQ(counters().connections + counters().orphans + counters().buffered_bytes, 0);
}

TEST_F(TcpClosing, OrphanIsGivenUpEvenIfItsPeerAnswers) {
  Stream& ours = connect();
  says({.window = 0});
  we_send(ours, 1000);
  host->stack.close(ours.handle);
  after(29s, {});
  EXPECT_EQ(counters().orphans, 1);
  EXPECT_TRUE(gets_within(2s).ends_with("rst"));
  EXPECT_EQ(counters().connections + counters().orphans + counters().buffered_bytes, 0);
}

TEST_F(TcpClosing, NewAddressEndsConnectionsAndANewRouteDoesNot) {
  Stream& ours = connect();
  we_send(ours, 100'000);
  Addressing addressing = host->stack.addresses().v4;
  addressing.routes.push_back({ip("172.16.0.0"), 12, ip("10.0.0.9")});
  host->stack.set_addressing(addressing);
  gets_within(0s);
  EXPECT_EQ(ours.ends, 0);
  addressing.address = ip("10.0.0.3");
  host->stack.set_addressing(addressing);
  EXPECT_EQ(gets_within(1s), "");
  EXPECT_EQ(ours.sends_failed, 1);
  EXPECT_EQ(ours.ends, 1);
}

class TcpMoving : public Conversation {
 protected:
  // The first stack and its pools are destroyed, so nothing may still point at them.
  Stream& move(Stream& ours) {
    host->turn();
    std::unique_ptr<MovingConnection> moving = std::move(ours.moving);
    EXPECT_FALSE(ours.is_sending);
    EXPECT_EQ(moving->flow(), flow);
    EXPECT_EQ(counters().connections + counters().buffered_bytes, 0);
    gets();
    const RunTime now = host->now;
    host = std::make_unique<Host>();
    host->now = now;
    host->meet_gateway();
    std::thread([&] { host->adopt(std::move(moving)); }).join();
    return host->streams.back();
  }
};

TEST_F(TcpMoving, BytesInFlightHolesAndTimersMoveAlong) {
  Stream& before = connect();
  we_send(before, 100'000);
  says({.seq = 200, .size = 100});
  host->stack.detach(before.handle);
  says({.seq = 0, .size = 100});
  EXPECT_EQ(before.received, "");
  Stream& ours = move(before);
  EXPECT_EQ(gets_within(25ms), "10000-11000 ack 100");
  says({.seq = 100, .size = 100, .ack = 11'000});
  EXPECT_EQ(ours.received, stream(0, 300));
  EXPECT_TRUE(host->gone.empty());
  says({.flags = flag::rst});
  EXPECT_EQ(host->gone, std::vector{flow});
}

TEST_F(TcpMoving, ConnectionThatDiedOnTheWayEndsAtItsNewHome) {
  Stream& before = connect();
  host->stack.detach(before.handle);
  says({.flags = flag::rst});
  const Stream& ours = move(before);
  host->turn();
  EXPECT_EQ(ours.ends, 1);
  EXPECT_EQ(host->gone, std::vector{flow});
}

TEST_F(TcpMoving, AFlowThatReopensInTheTurnOfItsResetStaysHere) {
  Stream& before = connect();
  host->stack.detach(before.handle);
  move(before);
  host->turn({frame({.flags = flag::rst}), syn()});
  EXPECT_TRUE(host->gone.empty());
}

TEST_F(TcpMoving, ClosingCancelsADetach) {
  const Stream& ours = connect();
  host->stack.detach(ours.handle);
  host->stack.close(ours.handle);
  EXPECT_EQ(gets_within(0s), "fin 0 ack 0");
  EXPECT_EQ(ours.moving, nullptr);
}

TEST_F(TcpMoving, AdoptedFlowIsGoneOnlyWithItsSuccessor) {
  Stream& before = connect();
  host->stack.detach(before.handle);
  const Handle handle = move(before).handle;
  host->stack.close(handle);
  host->turn();
  says({.ack = 1, .flags = fin});
  gets_within(1s);
  connect();
  EXPECT_TRUE(host->gone.empty());
  says({.flags = flag::rst});
  EXPECT_EQ(host->gone, std::vector{flow});
}

}  // namespace
}  // namespace ternmq::net::test
