// Shards that are stopped, wall clocks that are wrong, and the floor under them.
#include <gmock/gmock.h>

#include "base/build_date.hpp"
#include "broker/state/shared_state.hpp"
#include "support/tls_fixture.hpp"

namespace ternmq::test {
namespace {

using std::chrono::days;
using std::chrono::years;

class SimulatedClock : public SimulatedTls {
 protected:
  SimulatedClock() { choice.shards = 1; }

  void boot(const std::string& more = "") {
    if (disk == nullptr) {
      disk = std::make_unique<SimulatedDisk>();
    } else {
      simulator->stop();
    }
    const Loaded loaded = load(with_server_files({{"ternmq.toml", tls_listener(more)}}));
    ASSERT_EQ(loaded.errors, "");
    simulate(loaded.config, 1);
    simulator->advance(2s);
  }

  void stop_for(Duration span, const std::function<void()>& meanwhile) {
    settle();
    simulator->set_stalled(0, true);
    simulator->advance(span);
    meanwhile();
    simulator->set_stalled(0, false);
    settle();
  }

  [[nodiscard]] WallTime floor() const { return simulator->shared().time_floor; }
};

TEST_F(SimulatedClock, AStopExpiresOnlyThoseWhoStaySilentAfterIt) {
  configure("");
  Client& waiting = connect({.id = "waiting", .keep_alive_s = 1});
  Client& repeating = connect({.id = "repeating", .keep_alive_s = 1});
  Client& silent = connect({.id = "silent", .keep_alive_s = 1});
  stop_for(5s, [&] { waiting.send(pingreq()); });
  waiting.expect("PINGRESP");
  expect_log("shard 0 did not run for");

  // Its packet was lost during the stop, and its TCP has backed off.
  simulator->advance(4s);
  repeating.send(pingreq());
  repeating.expect("PINGRESP");
  simulator->advance(30s);
  silent.expect_closed_for("0x8d");
}

TEST_F(SimulatedClock, AStopDoesNotUseUpTheTimeToLogIn) {
  configure("[limits]\nconnect_timeout_s = 2");
  Client& late = open();
  stop_for(10s, [] {});
  simulator->advance(1s);
  late.send(Connect{.id = "late"});
  late.expect("CONNACK 0x00");
}

TEST_F(SimulatedClock, TicketSecretsOutlastARestartAndOneIsReplacedEachWeek) {
  const auto secrets_after_a_restart = [&] {
    boot();
    return simulator->shared().first_auth_snapshot->tickets.secrets;
  };
  const TicketSecrets first = secrets_after_a_restart();
  const auto serve_after = [&](days span) {
    simulator->step_wall_clock(span);
    hello(nullptr, {.id = "wakes-the-shard"});
    simulator->advance(1min);
  };
  serve_after(days{6});
  EXPECT_EQ(secrets_after_a_restart(), first);
  serve_after(days{8});
  const TicketSecrets later = secrets_after_a_restart();
  EXPECT_EQ(later[1], first[0]);
  EXPECT_NE(later[0], first[1]);
}

TEST_F(SimulatedClock, TimersIgnoreStepsOfTheWallClock) {
  configure("");
  Client& client = connect({.id = "steady", .keep_alive_s = 10});
  simulator->step_wall_clock(years{1});
  simulator->advance(10s);
  client.send(pingreq());
  client.expect("PINGRESP");
  simulator->step_wall_clock(-years{2});
  simulator->advance(16s);
  client.expect_closed_for("0x8d");
}

TEST_F(SimulatedClock, AClockThatIsSetBackRevivesNoCertificateEvenAfterARestart) {
  boot();
  const ctl::Credential for_a_day = client_certificate("meter");
  hello(&for_a_day, {.id = "meter"}).expect("CONNACK 0x00");
  simulator->advance(days{3});
  simulator->step_wall_clock(-days{3});
  hello(&for_a_day, {.id = "meter"}).expect("closed");
  boot();
  hello(&for_a_day, {.id = "meter"}).expect("closed");
  expect_log("expired");
  expect_log("so certificates are checked against the floor");

  boot("[time]\nfloor = 'off'");
  hello(&for_a_day, {.id = "meter"}).expect("CONNACK 0x00");
}

TEST_F(SimulatedClock, TheFirstFloorIsTheBuildsDate) {
  disk = std::make_unique<SimulatedDisk>();
  disk->wall_clock = days{1};
  simulate(load(with_server_files({{"ternmq.toml", tls_listener()}})).config, 1);
  settle();
  EXPECT_EQ(floor(), build_date());
  EXPECT_GT(build_date(), WallTime{years{56}});
}

TEST_F(SimulatedClock, AClockThatIsYearsAheadMovesTheFloorByADayInAnHour) {
  boot();
  simulator->step_wall_clock(years{20});
  const WallTime before = floor();
  simulator->advance(1h);
  hello(nullptr, {.id = "wakes-the-shard"});
  settle();
  EXPECT_THAT(floor() - before, testing::AllOf(testing::Gt(23h), testing::Lt(25h)));
}

}  // namespace
}  // namespace ternmq::test
