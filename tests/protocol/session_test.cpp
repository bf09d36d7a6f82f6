// Sessions, takeover, wills and timers.
#include "support/fixtures.hpp"

namespace ternmq::test {
namespace {

Connect with_will(const char* id, const std::string& will_properties = "") {
  return {.id = id, .will = Publish{.topic = "status", .payload = "off", .properties = will_properties}};
}

TEST_P(BothVersions, APersistentSessionQueuesWhileItIsOffline) {
  covers("v3.1.1 [MQTT-3.1.2-4] [MQTT-3.1.2-5] [MQTT-3.1.3-2] [MQTT-3.2.2-2] [MQTT-3.2.2-3] [MQTT-4.1.0-1]");
  covers("v5 [MQTT-3.1.2-5] [MQTT-3.1.2-6] [MQTT-3.1.2-23] [MQTT-3.1.3-2] [MQTT-3.2.2-3]");
  Client& first = connect_persistent({.id = "reader"});
  first.subscribe("a", 2);
  first.leave();
  Client& source = connect("source");
  for (unsigned qos = 0; qos <= 2; ++qos) {
    source.publish({"a", std::to_string(qos), qos});
  }
  expect_nothing(connect_persistent({.id = "another"}));
  Client& second = connect_persistent({.id = "reader"}, "CONNACK 0x00 present");
  second.expect("PUBLISH a=1 q1 #1");
  second.expect("PUBLISH a=2 q2 #2");
  source.publish({"a", "live"});
  second.expect("PUBLISH a=live");
}

TEST_P(BothVersions, FifteenHundredQueuedMessagesArriveInOrder) {
  Client& first = connect_persistent({.id = "reader"});
  first.subscribe("a", 1);
  first.leave();
  Client& source = connect("source");
  for (int i = 0; i < 1500; ++i) {
    source.send(Publish{"a", std::to_string(i), 1});
    ASSERT_EQ(source.next().summary, "PUBACK #1");
  }
  const std::vector<Publish> messages = connect_persistent({.id = "reader"}, "CONNACK 0x00 present").receive(1500);
  ASSERT_EQ(messages.size(), 1500);
  for (int i = 0; i < 1500; ++i) {
    ASSERT_EQ(messages[i].payload, std::to_string(i));
  }
}

TEST_P(BothVersions, ACleanStartDiscardsTheSession) {
  covers("v3.1.1 [MQTT-3.1.2-6] [MQTT-3.1.4-3]");
  covers("v5 [MQTT-3.1.2-4] [MQTT-3.1.4-4]");
  Client& first = connect_persistent({.id = "reader"});
  first.subscribe("a", 1);
  first.leave();
  Client& source = connect("source");
  source.publish({"a", "queued", 1});
  Client& clean = subscriber("reader", "b", 1);
  source.publish({"a", "live", 1});
  expect_nothing(clean);
  clean.leave();
  source.publish({"b", "for the clean session", 1});
  expect_nothing(connect_persistent({.id = "reader"}));
}

TEST_P(BothVersions, ANewConnectionTakesTheSessionOver) {
  covers("v3.1.1 [MQTT-3.1.4-2]");
  covers("v5 [MQTT-3.1.4-3]");
  Client& old = connect_persistent({.id = "device"});
  old.subscribe("a");
  Client& fresh = connect_persistent({.id = "device"}, "CONNACK 0x00 present");
  old.expect_closed_for("0x8e");
  connect("source").publish({"a", "1"});
  fresh.expect("PUBLISH a=1");
}

TEST_F(Simulated, ATakeoverIsLoggedWithBothAddresses) {
  configure("");
  for (const char* address : {"127.0.0.7", "127.0.0.8"}) {
    open_from(address).send(Connect{.id = "twin \"1\""});
    settle();
  }
  expect_log(
      R"(closed client "twin \"1\"" at 127.0.0.7:50000: another connection took over its client id: from 127.0.0.8:50001)");
}

TEST_P(BothVersions, AWillIsPublishedOnceUnlessTheClientSaysGoodbye) {
  covers("v3.1.1 [MQTT-3.1.2-8] [MQTT-3.1.2-10] [MQTT-3.1.2-12] [MQTT-3.1.2-16] [MQTT-3.14.4-3]");
  covers("v5 [MQTT-3.1.2-7] [MQTT-3.1.2-8] [MQTT-3.1.2-10] [MQTT-3.1.2-14] [MQTT-3.14.4-3]");
  Client& watcher = subscriber("watcher", "status");
  connect_persistent(with_will("polite")).leave();
  connect_persistent({.id = "polite"}, "CONNACK 0x00 present").vanish();
  expect_nothing(watcher);
  connect_persistent(with_will("lost")).vanish();
  watcher.expect("PUBLISH status=off");
  connect("lost").vanish();
  expect_nothing(watcher);
  Client& rude = connect(with_will("rude"));
  rude.send(packet(0x00, ""));
  watcher.expect("PUBLISH status=off");
  expect_nothing(subscriber("late", "status"));
}

TEST_P(BothVersions, ARetainedWillComesBeforeItsSuccessorsMessage) {
  covers("v3.1.1 [MQTT-3.1.2-17]");
  covers("v5 [MQTT-3.1.2-15]");
  const std::vector watchers{&subscriber("a", "status"), &subscriber("b", "status"), &subscriber("c", "#")};
  const Connect device{.id = "device", .will = Publish{"status", "off", 1, 1, true}};
  connect(device);
  Client& again = open();
  again.send(encode(version, device) + encode(version, Publish{"status", "on", 1, 1, true}));
  again.expect("CONNACK 0x00");
  again.expect("PUBACK #1");
  for (Client* const watcher : watchers) {
    watcher->expect("PUBLISH status=off");
    watcher->expect("PUBLISH status=on");
    expect_nothing(*watcher);
  }
  Client& late = subscriber("late", "status");
  late.expect("PUBLISH status=on retain");
  again.vanish();
  late.expect("PUBLISH status=off");
  subscriber("later", "status", 2).expect("PUBLISH status=off q1 #1 retain");
}

TEST_F(Mqtt5, DisconnectCanAskForTheWillWithItsProperties) {
  covers("v5 [MQTT-3.1.3-10]");
  Client& watcher = subscriber("watcher", "status");
  connect(with_will("a", property("user", "z:1") + property("will_delay", 0) + property("expiry", 9) +
                             property("user", "a:2")))
      .send(disconnect(u8(0x04)));
  watcher.expect("PUBLISH status=off {expiry=9 user=z:1 user=a:2}");
}

TEST_F(Mqtt5, DisconnectCanShortenASessionButNotCreateOne) {
  const auto leave_with_expiry = [](std::uint32_t seconds) {
    return disconnect(u8(0) + u8(5) + property("session_expiry", seconds));
  };
  Client& first = connect_persistent({.id = "a"});
  first.send(leave_with_expiry(0));
  first.expect("closed");
  connect_persistent({.id = "a"}, "CONNACK 0x00");
  expect_violation(leave_with_expiry(60), "0x82");
}

TEST_F(Simulated, AWillWaitsForItsDelayOrTheSessionsEnd) {
  covers("v5 [MQTT-3.1.3-9]");
  Client& watcher = subscriber("watcher", "status");
  const Connect device = with_will("device", property("will_delay", 30));
  connect_persistent(device).vanish();
  simulator->advance(29s);
  Client& back = connect_persistent(device, "CONNACK 0x00 present");
  simulator->advance(100s);
  back.vanish();
  simulator->advance(29s);
  expect_nothing(watcher);
  simulator->advance(2s);
  watcher.expect("PUBLISH status=off");

  Connect brief = with_will("brief", property("will_delay", 30));
  brief.properties = property("session_expiry", 5);
  connect(brief).vanish();
  simulator->advance(6s);
  watcher.expect("PUBLISH status=off");

  connect_persistent(device, "CONNACK 0x00 present").vanish();
  connect("device");
  watcher.expect("PUBLISH status=off");
  simulator->advance(48h);
  expect_nothing(watcher);
}

TEST_F(Simulated, ASessionExpiresOnlyWhileItIsOffline) {
  covers("v3.1.1 [MQTT-4.1.0-2]");
  covers("v5 [MQTT-4.1.0-1] [MQTT-4.1.0-2]");
  const Connect device{.id = "a", .clean = false, .properties = property("session_expiry", 10)};
  Client& first = connect(device);
  simulator->advance(1h);
  first.leave();
  simulator->advance(9s);
  connect(device, "CONNACK 0x00 present").leave();
  simulator->advance(11s);
  connect(device, "CONNACK 0x00");

  version = v311;
  Client& old = connect_persistent({.id = "old"});
  simulator->advance(1h);
  old.leave();
  simulator->advance(24h * 365 * 140);
  connect_persistent({.id = "old"}, "CONNACK 0x00 present");
}

TEST_F(Simulated, TheServerCanCapSessionExpiryAndKeepAlive) {
  covers("v5 [MQTT-3.1.2-21] [MQTT-3.2.2-21]");
  configure("[limits]\nkeep_alive_max_s = 60\nsession_expiry_max_s = 100");
  Client& client = open();
  client.send(Connect{.id = "a", .keep_alive_s = 600, .properties = property("session_expiry", UINT32_MAX)});
  const std::string properties = client.expect("CONNACK 0x00").properties;
  EXPECT_TRUE(properties.contains("keep_alive=60") && properties.contains("session_expiry=100")) << properties;
  simulator->advance(91s);
  client.expect_closed_for("0x8d");
  simulator->advance(100s);
  connect_persistent({.id = "a"}, "CONNACK 0x00");
}

TEST_F(Simulated, SilenceForOneAndAHalfKeepAlivesEndsAConnection) {
  covers("v3.1.1 [MQTT-3.1.2-24]");
  covers("v5 [MQTT-3.1.2-22]");
  Client& watcher = subscriber("keep-alive 0", "status");
  for (const int each : {v311, v5}) {
    version = each;
    Connect device = with_will("device");
    device.keep_alive_s = 10;
    Client& client = connect(device);
    for (const auto wall_step : {24h, -48h, 24h}) {
      simulator->step_wall_clock(wall_step);
      simulator->advance(14'900ms);
      expect_nothing(client);
    }
    simulator->advance(15'010ms);
    client.expect_closed_for("0x8d");
    watcher.expect("PUBLISH status=off");
  }
}

TEST_F(Simulated, ConnectHasATimeLimitThatTricklingDoesNotExtend) {
  Client& client = open();
  for (const char byte : encode(v5, Connect{.id = "slow"}).substr(0, 3)) {
    client.send(std::string(1, byte));
    client.expect("nothing");
    simulator->advance(10'001ms);
  }
  client.expect("closed");
  expect_log("it did not finish its CONNECT within 30 s");
}

TEST_F(Simulated, SessionsAndConnectionsHaveLimits) {
  configure("connections_max = 2\n[limits]\nsessions_max = 2");
  connect_persistent({.id = "offline"}).leave();
  Client& online = connect("online");
  connect({.id = "third"}, "CONNACK 0x97").vanish();
  connect_persistent({.id = "offline"}, "CONNACK 0x00 present");
  connect({.id = "online"}, "closed");
  expect_log("the listener has reached its limit of 2 connections");
  online.leave();
  connect("third");
}

TEST_F(Simulated, AnIdleBrokerSetsNoTimer) {
  subscriber("a", "a", 1).publish({"a", "1", 1, 1, true});
  simulator->advance(1h);
  EXPECT_FALSE(simulator->has_deadline());
}

TEST_F(Simulated, AStopDeliversWhatWasAcknowledgedAndThenSaysSo) {
  Client& reader = connect({.id = "reader", .properties = property("receive_max", 1)});
  reader.subscribe("#", 1);
  Client& source = connect(with_will("source"));
  for (const char* payload : {"1", "2", "3"}) {
    source.publish({"a", payload, 1});
  }
  simulator->stop();
  source.send(Publish{"a", "too late", 1});
  // The will comes too, unless it can wait on disk for the next start.
  EXPECT_EQ(reader.receive(SIZE_MAX).size(), choice.stores ? 3 : 4);
  simulator->advance(50ms);
  reader.expect_closed_for("0x8b");
  source.expect_closed_for("0x8b");
  simulator->advance(4s);
  EXPECT_TRUE(simulator->has_stopped());
}

}  // namespace
}  // namespace ternmq::test
