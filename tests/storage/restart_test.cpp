// What else outlasts a restart of either kind: wills, queued QoS 0, and a session's place among the listeners.
#include "storage/stored_broker.hpp"

namespace ternmq::test {
namespace {

class StoredRestart : public StoredBroker {
 protected:
  static Publish will_of(const std::string& id) {
    return {.topic = "status/" + id, .payload = "offline", .qos = 1, .retain = true};
  }

  void restart(bool is_clean) {
    simulator->advance(1s);
    is_clean ? stop_and_start() : cut_power();
  }

  Client& resume_on(ListenerIndex listener, const char* id, const char* answer) {
    Client& client = open_from("127.0.0.1", listener);
    client.send(Connect{.id = id, .clean = false, .properties = property("session_expiry", 600)});
    client.expect(answer);
    return client;
  }
};

TEST_F(StoredRestart, TheWillOfAClientThatStaysAwayIsPublished) {
  for (const bool is_clean : {true, false}) {
    begin();
    connect({.id = "a", .will = will_of("a")}).publish({.topic = "status/a", .payload = "online", .retain = true});
    connect_persistent({.id = "b", .will = will_of("b")});
    restart(is_clean);
    restart(is_clean);
    EXPECT_EQ(payloads_for(subscriber("early", "status/#")), "online ");
    simulator->advance(11s);
    EXPECT_EQ(payloads_for(subscriber("late", "status/#")), "offline offline ");
  }
}

TEST_F(StoredRestart, AFleetThatComesBackSlowlyRaisesNoFalseAlarm) {
  for (const bool is_clean : {true, false}) {
    begin();
    leave_subscribed("watcher", "status/#", 1);
    const auto log_in = [&](int number, const char* answer) {
      const std::string id = std::to_string(number);
      // Some have sessions, some start clean, and some draw a new id each time.
      if (number % 3 == 0) {
        connect_persistent({.id = id, .will = will_of(id)}, answer);
      } else {
        connect({.id = number % 3 == 1 ? id : "", .will = will_of(id)});
      }
    };
    for (int number = 0; number <= 12; ++number) {
      log_in(number, "CONNACK 0x00");
    }
    restart(is_clean);
    for (int number = 0; number < 12; ++number) {
      simulator->advance(8s);
      log_in(number, present);
    }
    Client& watcher = connect_persistent({.id = "watcher"}, present);
    expect_nothing(watcher);
    simulator->advance(2min);
    const std::vector<Publish> wills = watcher.receive(SIZE_MAX);
    ASSERT_EQ(wills.size(), 1);
    EXPECT_EQ(wills[0].topic, "status/12");
  }
}

TEST_F(StoredRestart, WillsWaitNoLongerThanTheirBound) {
  begin("[server]\nwill_wait_max_s = 12");
  connect({.id = "away", .will = will_of("away")});
  connect({.id = "back", .will = will_of("back")});
  restart(true);
  Client& watcher = subscriber("watcher", "status/#");
  simulator->advance(8s);
  connect("back");
  simulator->advance(3s);
  expect_nothing(watcher);
  simulator->advance(2s);
  EXPECT_EQ(payloads_for(watcher), "offline ");
}

TEST_F(StoredRestart, OneClientsReturnVoidsNoWillThatOthersHaveToo) {
  const Publish will{.topic = "alarms", .payload = "lost"};
  connect({.id = "", .will = will});
  connect({.id = "", .will = will});
  restart(true);
  Client& watcher = subscriber("watcher", "alarms");
  connect({.id = "", .will = will});
  simulator->advance(1min);
  EXPECT_FALSE(watcher.receive(SIZE_MAX).empty());
}

TEST_F(StoredRestart, AClientThatFailedIsLetInAgainOnlyOnceItsWillIsOnDisk) {
  Client& first = connect({.id = "a", .will = will_of("a")});
  stall_journal(true);
  first.vanish();
  Client& second = connect({.id = "a"}, "nothing");
  connect("other");
  stall_journal(false);
  second.expect("CONNACK 0x00");
}

TEST_F(StoredRestart, QueuedQos0IsKept) {
  for (const char* const filter : {"n", "$share/g/n"}) {
    for (const bool is_clean : {true, false}) {
      begin("[server]\nqueue_qos0 = true");
      leave_subscribed("reader", filter, 0);
      Client& source = connect("source");
      for (int number = 0; number < 10; ++number) {
        source.send(Publish{"n", std::to_string(number)});
      }
      restart(is_clean);
      expect_numbers(connect_persistent({.id = "reader"}, present), 10);
    }
  }
}

TEST_F(StoredRestart, QueuedQos0OfABridgeIsKept) {
  begin(
      "[server]\nqueue_qos0 = true\n[[bridge]]\nname = 'hq'\naddress = 'far'\ntransport = 'plain'\n"
      "[[bridge.topic]]\nfilter = 'n'\nqos = 0");
  connect("source").send(Publish{"n", "sparkplug"});
  restart(true);
  simulator->advance(2s);
  const auto far = simulator->answer_dial();
  ASSERT_NE(far, nullptr);
  far->read();
  far->write(packet(0x20, u16(0)));
  EXPECT_TRUE(far->read().value_or("").contains("sparkplug"));
}

TEST_F(StoredRestart, ASessionKeepsItsListenerAmongSeveralOnOnePort) {
  files = {{"mosquitto.conf",
            "persistence true\nper_listener_settings true\n"
            "listener 1883 127.0.0.1\nallow_anonymous true\nacl_file first\n"
            "listener 1883 127.0.0.2\nallow_anonymous true\nacl_file second\n"},
           {"first", "topic write #\n"},
           {"second", "topic read #\n"}};
  begin();
  resume_on(1, "reader", "CONNACK 0x00").subscribe("n", 1);
  restart(true);
  publish_numbers("n", 3);
  expect_numbers(resume_on(1, "reader", present), 3);
}

TEST_F(StoredRestart, SessionsCarryOverBetweenAMosquittoConfAndToml) {
  const Files conf{{"mosquitto.conf", "persistence true\nlistener 1883\nallow_anonymous true\n"}};
  const Files toml{{"ternmq.toml",
                    "[[rule]]\nidentities = ['anonymous']\npublish = ['#']\nsubscribe = ['#']\n[[listener]]\n"
                    "port = 1883\ntransport = 'plain'\nallow_from = ['127.0.0.1']\nlogin = 'anonymous'\n"
                    "persistent_sessions = true"}};
  files = conf;
  begin();
  leave_subscribed("reader", "n", 1);
  for (const Files& next : {toml, conf}) {
    publish_numbers("n", 2);
    files = next;
    restart(true);
    connect("source").publish({"n", "2", 1});
    Client& reader = connect_persistent({.id = "reader"}, present);
    expect_numbers(reader, 3);
    reader.leave();
  }
}

TEST_F(StoredRestart, RecoveryGivesASessionNothingThatTheRulesOfThatTimeWithheld) {
  int tried = 0;
  for (int round = 0; round < 12; ++round) {
    begin("[[rule]]\neffect = 'deny'\nsubscribe = ['secret', 'private', 'secret']");
    leave_subscribed("reader", "#", 1);
    Client& source = connect("source");
    if (home_of_client("reader") != home_of_client("source")) {
      ++tried;
      simulator->set_stalled(home_of_client("reader"), true);
      for (const Publish& message : {Publish{"secret", "withheld", 1}, Publish{"open", "owed", 1}}) {
        source.send(message);
        source.expect("PUBACK #1");
      }
      settings = "";
      restart(false);
      connect("source").publish({"secret", "allowed", 1});
      EXPECT_EQ(payloads_for(connect_persistent({.id = "reader"}, present)), "owed allowed ");
    }
  }
  EXPECT_GT(tried, 0);
}

TEST_F(StoredRestart, NothingOvertakesAWithdrawnMessageThatACrashCouldBringBack) {
  begin("[limits]\nin_flight_max = 1");
  Client& reader = connect_persistent({.id = "reader"});
  reader.subscribe("#", 1);
  Client& source = connect("source");
  for (const char* const topic : {"first", "secret", "last"}) {
    source.publish({topic, "", 1});
  }
  reader.expect("PUBLISH first= q1 #1");
  stall_journal(true);
  const std::string denial = "\n[[rule]]\neffect = 'deny'\nsubscribe = 'secret'";
  simulator->reload(load({{"ternmq.toml", open_broker(settings + denial)}}).config);
  expect_log("reloaded");
  reader.send(puback(1));
  reader.expect("nothing");
  stall_journal(false);
  reader.expect("PUBLISH last= q1 #2");
}

TEST_F(StoredRestart, RecoveryGivesASessionNothingFromBeforeItsSubscription) {
  int tried = 0;
  for (int round = 0; round < 30; ++round) {
    begin();
    for (const char* const id : {"a", "b", "c", "d", "e", "f"}) {
      leave_subscribed(id, "n", 1);
    }
    Client& late = connect_persistent({.id = "late"});
    Client& source = connect("source");
    const ShardIndex other = home_of_client("a");
    if (other == home_of_client("late") || other == home_of_client("source")) {
      continue;
    }
    ++tried;
    simulator->set_stalled(other, true);
    source.publish({"n", "0", 1});
    late.send(Subscribe{{{"n", 1}}});
    restart(false);
    expect_nothing(connect_persistent({.id = "late"}, present));
    expect_numbers(connect_persistent({.id = "a"}, present), 1);
  }
  EXPECT_GT(tried, 0);
}

}  // namespace
}  // namespace ternmq::test
