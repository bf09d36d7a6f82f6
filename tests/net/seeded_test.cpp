// Two of our stacks on a simulated path, with faults and damage that a seed picks.
#include <gtest/gtest.h>

#include <cmath>

#include "net/dhcp_server.hpp"
#include "support/fixtures.hpp"

namespace ternmq::net::test {
namespace {

using ternmq::test::seed_count;

struct Side {
  Settings settings;
  Path path;  // What it sends.
  std::size_t to_send = 0;
  std::unique_ptr<Host> host = std::make_unique<Host>(settings);
  std::size_t sent = 0;
  std::size_t received = 0;
  RunTime stalled_until;
  bool has_finished = false;

  [[nodiscard]] Stream& ours() const { return host->streams.back(); }
};

class Pair {
 public:
  struct Plan {
    std::uint32_t seed = 0;
    Path::Faults faults;
    std::array<std::size_t, 2> bytes{};
    SynOptions offer{.mss = 1460, .window_shift = 7, .permits_sack = true};
    bool uses_timestamps = true;
    std::size_t buffer_bytes = 64 * mib;
    bool owners_are_restless = false;  // They send odd sizes, pause, move, stall, and find their ring full.
    bool damages_frames = false;
  };

  explicit Pair(const Plan& plan) : plan_(plan), random_(plan.seed), sides{make_side(0), make_side(1)} { introduce(); }

  // Until both have seen the end, or the time is up.
  void run(Duration limit) {
    for (const RunTime end = now + limit; now < end && (sides[0].ours().ends == 0 || sides[1].ours().ends == 0);) {
      RunTime next = end;
      for (int index = 0; index < 2; ++index) {
        step(sides[index], sides[1 - index].path);
      }
      for (int index = 0; index < 2; ++index) {
        const Side& side = sides[index];
        const RunTime restless_at = plan_.owners_are_restless ? now + 20ms : never;
        next = std::min(next, std::max(side.stalled_until,
                                       std::min({side.host->due, sides[1 - index].path.next_due(), restless_at})));
      }
      now = std::max(now, next);
    }
  }

 private:
  Plan plan_;
  std::mt19937 random_;

 public:
  RunTime now{std::chrono::seconds{1 + random_() % 10'000'000}};
  std::array<Side, 2> sides;
  bool streams_match = true;

 private:
  [[nodiscard]] Side make_side(std::uint32_t index) const {
    Settings settings = fixed_settings();
    settings.fixed->address = Ipv4{std::to_underlying(our_address) + index};
    settings.fixed->prefix_bits = 32;
    settings.buffer_bytes_max = plan_.buffer_bytes;
    return {settings, Path(plan_.faults, 2 * plan_.seed + index), plan_.bytes.at(index)};
  }

  // So that the plan decides the options, each gets a SYN with the numbers that the other is known to answer with.
  void introduce() {
    const auto tell = [&](int index, Segment segment) {
      Host& host = *sides[index].host;
      segment.timestamps =
          plan_.uses_timestamps ? segment.timestamps.value_or(Timestamps{}) : std::optional<Timestamps>{};
      host.now = now;
      host.turn({tcp_frame({sides[1 - index].settings.fixed->address, mqtt_port, mqtt_port}, segment,
                           host.stack.addresses().v4.address)});
    };
    std::array<Segment, 2> answers;
    for (int index = 0; index < 2; ++index) {
      sides[index].host->now = now;
      sides[index].host->meet_gateway();
      sides[index].host->trusts_checksums = plan_.damages_frames;
      tell(index, {.flags = flag::syn});
      answers[index] = segment_of(sides[index].host->sent.back().bytes);
      tell(index, {.seq = Seq{1}, .flags = flag::rst});
    }
    for (int index = 0; index < 2; ++index) {
      const Segment& other = answers[1 - index];
      tell(index, {.seq = other.seq, .flags = flag::syn, .offer = plan_.offer, .timestamps = other.timestamps});
    }
    now += 2 * plan_.faults.delay;
    for (int index = 0; index < 2; ++index) {
      const Segment& other = answers[1 - index];
      tell(index, {.seq = other.seq + 1,
                   .ack = answers[index].seq + 1,
                   .flags = flag::ack,
                   .window = 500,
                   .timestamps = other.timestamps});
      sides[index].host->sent.clear();
      sides[index].host->work = [this, index] { serve(sides[index]); };
    }
  }

  void step(Side& side, Path& inbound) {
    if (now < side.stalled_until) {
      return;
    }
    Host& host = *side.host;
    host.now = now;
    if (plan_.owners_are_restless) {
      fidget(side);
    }
    host.turn(inbound.take_due(now));
    for (Host::Sent& sent : std::exchange(host.sent, {})) {
      if (is_arp(sent.bytes)) {
        continue;
      }
      copy_bytes(sent.bytes.data(), our_mac);
      side.path.put(sent.bytes, now);
      if (plan_.damages_frames && random_() % 64 == 0) {
        inbound.put(too_big_frame(sent.bytes, static_cast<std::uint16_t>(random_() % 1500)), now);
      }
      if (plan_.damages_frames && random_() % 2 == 0) {
        damage(sent.bytes, random_);
        side.path.put(sent.bytes, now);
      }
    }
  }

  void fidget(Side& side) {
    Stack& stack = side.host->stack;
    side.host->ring_room = random_() % 8 == 0 ? random_() % 4 : SIZE_MAX;
    const auto choice = random_() % 400;
    if (choice < 4) {
      stack.pause(side.ours().handle);
    } else if (choice < 20) {
      stack.resume(side.ours().handle);
    } else if (choice < 24) {
      stack.detach(side.ours().handle);
    } else if (choice == 24) {
      side.stalled_until = now + std::chrono::milliseconds{70 + random_() % 1430};
    }
  }

  void serve(Side& side) {
    const std::string fresh = std::exchange(side.ours().received, {});
    streams_match = streams_match && fresh == stream(side.received, fresh.size());
    side.received += fresh.size();
    if (side.ours().moving != nullptr) {
      side.host->adopt(std::move(side.ours().moving));
    }
    if (side.ours().is_sending || side.ours().sends_failed > 0) {
      return;
    }
    if (side.sent < side.to_send) {
      const std::size_t wanted = plan_.owners_are_restless ? 1 + random_() % (1U << random_() % 16) : 64 * kib;
      const std::size_t size = std::min(wanted, side.to_send - side.sent);
      side.host->send(side.ours(), stream(std::exchange(side.sent, side.sent + size), size));
    } else if (!std::exchange(side.has_finished, true)) {
      side.host->stack.finish_sending(side.ours().handle);
    }
  }
};

Pair::Plan rough_plan(std::uint32_t seed) {
  std::mt19937 random(seed);
  const auto percent_below = [&](unsigned limit) { return static_cast<double>(random() % limit) / 100; };
  Pair::Plan plan{
      .seed = seed,
      .faults = {std::chrono::microseconds{50 << random() % 12}, percent_below(8), percent_below(5), percent_below(20)},
      .bytes = {random() % (400 * kib), random() % (400 * kib)},
      .uses_timestamps = random() % 4 != 0,
      .buffer_bytes = random() % 4 == 0 ? 48 * kib : 64 * mib,
      .owners_are_restless = true};
  plan.offer.permits_sack = random() % 4 != 0;
  if (random() % 4 == 0) {
    plan.offer.window_shift.reset();
  }
  return plan;
}

// Closes both, and lets the stacks run alone.
void expect_nothing_left(Pair& pair) {
  for (Side& side : pair.sides) {
    side.host->work = [] {};
    side.host->ring_room = SIZE_MAX;
    side.host->stack.close(side.ours().handle);
    side.host->wait(100s);
    const Counters& left = side.host->counters();
    EXPECT_EQ(left.connections + left.half_open + left.orphans + left.buffered_bytes, 0);
  }
}

TEST(NetSeeded, StreamsArriveWholeThroughEveryFault) {
  for (std::uint32_t seed = 0; seed < seed_count(60) && !HasFailure(); ++seed) {
    SCOPED_TRACE(testing::Message() << "seed " << seed);
    const Pair::Plan plan = rough_plan(seed);
    Pair pair(plan);
    pair.run(1h);
    EXPECT_TRUE(pair.streams_match);
    // With buffers this small, a connection that stops for long is evicted.
    if (pair.sides[0].host->counters().evicted + pair.sides[1].host->counters().evicted == 0) {
      EXPECT_EQ(pair.sides[1].received, plan.bytes[0]);
      EXPECT_EQ(pair.sides[0].received, plan.bytes[1]);
      EXPECT_EQ(pair.sides[0].ours().ends + pair.sides[1].ours().ends, 2);
    }
    expect_nothing_left(pair);
  }
}

TEST(NetSeeded, DamagedSegmentsLeakNothing) {
  std::uint64_t rejected = 0;
  for (std::uint32_t seed = 0; seed < seed_count(60) && !HasFailure(); ++seed) {
    SCOPED_TRACE(testing::Message() << "seed " << seed);
    Pair::Plan plan = rough_plan(seed);
    plan.damages_frames = true;
    Pair pair(plan);
    pair.run(20s);
    rejected += pair.sides[0].host->counters().segments_rejected;
    expect_nothing_left(pair);
  }
  EXPECT_GT(rejected, 0);
}

TEST(NetSeeded, DamagedFramesLeaveAStackThatServes) {
  for (std::uint32_t seed = 0; seed < seed_count(60) && !HasFailure(); ++seed) {
    SCOPED_TRACE(testing::Message() << "seed " << seed);
    std::mt19937 random(seed);
    Host host(Settings{});
    host.trusts_checksums = true;
    host.turn();
    const std::uint32_t id = DhcpQuestion(host.sent.at(0).bytes).id;
    Frame options = usual_lease;
    options.insert(options.end(), {26, 2, 5, 180, 52, 1, 3, 121, 12, 12, 172, 16, 10, 0, 0, 9, 0, 10, 0, 0, 1});
    const Frame syn = tcp_frame({ip("192.0.2.7"), 40000, mqtt_port},
                                {.flags = flag::syn, .offer = {1460, 7, true}, .timestamps = Timestamps{}});
    const std::array originals{dhcp_frame(DhcpAnswer::offer, id, options),
                               dhcp_frame(DhcpAnswer::ack, id, options),
                               arp_frame({true, gateway_mac, gateway_address, {}, our_address}),
                               icmp_frame(gateway_address, {8, 0, 0, 0, 1, 2, 3, 4, 5}),
                               too_big_frame(syn, 1400),
                               syn};
    for (int i = 0; i < 500; ++i) {
      Frame frame = originals.at(random() % originals.size());
      damage(frame, random);
      frame.shrink_to_fit();  // So that the sanitizer sees a read past its end.
      std::ignore = destination_of(frame);
      host.turn({frame});
    }
    host.wait(40s);
    host.stack.set_addressing(*fixed_settings().fixed);
    host.meet_gateway();
    host.turn({syn});
    EXPECT_TRUE(segment_of(host.sent.at(0).bytes).has(flag::syn));
  }
}

double mbit_per_s(const Pair& pair, Duration length) {
  return static_cast<double>(pair.sides[1].received) * 8 / static_cast<double>(length / 1us);
}

// Mathis's formula for Reno, which CUBIC must at least match at such a round trip.
TEST(NetSeeded, RateUnderRandomLossMatchesReno) {
  for (const double loss : {0.001, 0.005}) {
    Pair pair({.faults = {.delay = 7500us, .loss = loss}, .bytes = {SIZE_MAX, 0}});
    pair.run(10s);
    EXPECT_GT(mbit_per_s(pair, 10s), 0.9 * 1448 * 8 / 15'000 * std::sqrt(1.5 / loss)) << loss;
    EXPECT_LE(pair.sides[0].host->counters().timeouts, 1);
  }
}

TEST(NetSeeded, WindowsAllowAGigabitAndOutliveStallsOfEitherMachine) {
  Pair pair({.faults = {.delay = 7500us}, .bytes = {SIZE_MAX, 0}});
  pair.run(150ms);
  for (Side& side : pair.sides) {
    for (const Duration stall : {70ms, 1500ms}) {
      side.stalled_until = pair.now + stall;
      pair.run(stall + 15ms);
      const std::size_t before = pair.sides[1].received;
      pair.run(15ms);
      EXPECT_GT((pair.sides[1].received - before) * 8 / 15'000, 1000);
    }
  }
  EXPECT_TRUE(pair.streams_match);
}

}  // namespace
}  // namespace ternmq::net::test
