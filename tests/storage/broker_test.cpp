// The whole broker on a simulated disk: what it has acknowledged outlasts a power cut, on any number of shards.
#include <numeric>

#include "broker/state/shared_state.hpp"
#include "storage/database/worker_protocol.hpp"
#include "storage/rig.hpp"
#include "storage/stored_broker.hpp"

namespace ternmq::test {
namespace {

using broker::DropReason;

TEST_F(StoredBroker, AStoredMessageWithMalformedPropertiesReachesNoClient) {
  Buffer records;
  for (const auto& [topic, properties] : {std::pair{"good", property("format", 1)},
                                          {"unknown", "\x7F\1"},
                                          {"cut", "\x26\1"},
                                          {"one-hop", property("alias", 1)}}) {
    const auto size = static_cast<std::uint32_t>(properties.size());
    record::append(records, record::Retain{0, {.topic = topic, .properties_size = size, .rest = to_bytes(properties)}});
  }
  simulator->storage().engine->submit(
      std::make_unique<StoreBatch>(StoreBatch{.is_awaited = true, .state = std::move(records)}));
  settle();
  cut_power();
  EXPECT_EQ(subscriber("reader", "#").receive(SIZE_MAX).size(), 1);
  expect_log("skipped 3 invalid records");
}

TEST_F(StoredBroker, AStoredFilterThatFitsNoPacketIsSkipped) {
  const std::string name = "$share/g/" + std::string(UINT16_MAX + 1, 'x');
  Buffer records;
  record::append(records, record::Group{.owner = 64, .name = name});
  simulator->storage().engine->submit(
      std::make_unique<StoreBatch>(StoreBatch{.is_awaited = true, .state = std::move(records)}));
  settle();
  cut_power();
  expect_log("skipped 1 invalid records");
}

TEST_F(StoredBroker, ARetainedMessagesAuthorIsStoredWithIt) {
  begin("[limits]\nclient_id_bytes_max = 65535");
  const std::string long_id(65'520, 'i');
  std::map<std::string, std::string> wanted;
  for (const std::string& id : {std::string("a"), std::string("b"), std::string("c"), long_id}) {
    Client& client = connect({.id = id, .will = {{.topic = "will/" + id, .payload = "x", .retain = true}}});
    client.publish({.topic = "small/" + id, .payload = "x", .qos = 1, .retain = true});
    client.publish({.topic = "large/" + id, .payload = std::string(200'000, 'x'), .retain = true});
    client.publish({.topic = "piece/" + id, .payload = std::string(record::piece_bytes_max, 'x'), .retain = true});
    client.vanish();
    for (const char* const kind : {"will/", "small/", "large/", "piece/"}) {
      wanted[kind + id] = "anonymous " + id;
    }
    simulator->advance(1s);
    cut_power();
  }
  const auto copy = disk->with_its_cache();
  StorageRig rig(*copy);
  rig.open();
  std::map<std::string, std::string> found;
  for (const Buffer& chunk : rig.state.chunks) {
    for (Bytes rest = chunk.bytes(); const auto raw = record::take(rest);) {
      if (const auto it = raw->as<record::Retain>(); it && !it->content.topic.starts_with('$')) {
        const auto author = storage::protocol::decode<record::Author>(it->content.author.bytes).value();
        found[std::string(it->content.topic)] = fmt::format("{} {}", author.identity, to_text(author.client_id.bytes));
      }
    }
  }
  EXPECT_EQ(found, wanted);
}

TEST_F(StoredBroker, AnUnusuallyLongAuthorCountsTowardsTheRetainedQuota) {
  begin("[limits]\nclient_id_bytes_max = 65535\nretained_bytes_max = 100000");
  Client& client = connect({.id = std::string(60'000, 'i')});
  for (const char* const topic : {"a", "b"}) {
    client.publish({.topic = topic, .payload = "x", .qos = 1, .retain = true});
  }
  client.send(Publish{.topic = "c", .payload = "x", .qos = 1, .retain = true});
  client.expect("PUBACK #1 0x97");
  cut_power();
  EXPECT_EQ(subscriber("reader", "#").receive(SIZE_MAX).size(), 2);
}

TEST_F(StoredBroker, AMessageThatNoStoredSessionWillGetIsNotWritten) {
  begin("[limits]\nqueued_messages_max = 10\nwhen_full = 'drop'");
  const auto journal_bytes = [&] { return simulator->storage().engine->stats().journal_bytes; };
  leave_subscribed("reader", "n/#", 1);
  publish_numbers("n", 10);
  for (int starts = 0; starts < 4; ++starts) {
    simulator->advance(1s);
    const std::uint64_t before = journal_bytes();
    publish_numbers("n", 20);
    simulator->advance(1s);
    EXPECT_EQ(journal_bytes(), before);
    cut_power();
  }
  Client& reader = connect_persistent({.id = "reader"}, present);
  expect_numbers(reader, 10);
  reader.leave();
  publish_numbers("n", 5);
  cut_power();
  expect_numbers(connect_persistent({.id = "reader"}, present), 5);
}

TEST_F(StoredBroker, HealthSaysWhenEitherTaskHasKeptWorkWaitingForSeconds) {
  begin("[[listener]]\nport = 9883\nprotocol = 'http'\ntransport = 'plain'\nallow_from = ['127.0.0.0/8']");
  const auto health = [&] {
    const std::unique_ptr<Wire> wire = simulator->open("127.0.0.1", 1);
    wire->write("GET /health HTTP/1.0\r\n\r\n");
    const std::string answer = wire->read().value();
    return answer.substr(9, 4) + answer.substr(answer.find("\r\n\r\n") + 4);
  };
  Client& source = connect("source");
  for (bool& is_stalled : simulator->storage().is_stalled) {
    simulator->advance(1min);
    is_stalled = true;
    source.send(Publish{.topic = "t", .payload = "x", .qos = 1, .id = 1, .retain = true});
    simulator->advance(2s);
    EXPECT_EQ(health(), "200 ok\n");
    simulator->advance(4s);
    EXPECT_EQ(health(), "503 storage is behind\n");
    is_stalled = false;
    source.expect("PUBACK #1");
    simulator->advance(2s);
    EXPECT_EQ(health(), "200 ok\n");
  }
}

TEST_F(StoredBroker, AnOfflineQueueComesBackWholeAndInOrderAndOnlyOnce) {
  leave_subscribed("reader", "n", 1);
  publish_numbers("n", 1500);
  cut_power();
  expect_numbers(connect_persistent({.id = "reader"}, present), 1500);
  simulator->advance(1s);
  cut_power();
  expect_nothing(connect_persistent({.id = "reader"}, present));
}

TEST_F(StoredBroker, SubscriptionsPropertiesAndLargeRetainedMessagesComeBack) {
  Client& reader = connect_persistent({.id = "reader"});
  reader.subscribe("a/+", 1 | retain_as_published | no_local, property("subscription", 5));
  reader.subscribe("a/#", 1 | no_local, property("subscription", 6));
  reader.subscribe("gone", 1);
  reader.send(Unsubscribe{{"gone"}});
  reader.expect("UNSUBACK #1 0x00");
  reader.leave();
  Client& source = connect("source");
  const std::string large = std::string(3 * mib, 'L') + "end";
  source.publish({.topic = "a/b", .payload = "1", .qos = 1, .retain = true, .properties = property("user", "k:v")});
  source.publish({.topic = "large", .payload = large, .qos = 1, .retain = true, .properties = property("user", "k:v")});
  source.publish({.topic = "deleted", .payload = "x", .qos = 1, .retain = true});
  source.publish({.topic = "deleted", .qos = 1, .retain = true});
  cut_power();

  Client& back = connect_persistent({.id = "reader"}, present);
  const Received message = back.next();
  EXPECT_TRUE(message.summary.starts_with("PUBLISH a/b=1 q1 #1 retain")) << message.summary;
  for (const char* const part : {"user=k:v", "subscription=5", "subscription=6"}) {
    EXPECT_TRUE(message.summary.contains(part)) << message.summary;
  }
  back.publish({"a/own", "echo"});
  connect("other").publish({"gone", "x"});
  expect_nothing(back);
  expect_nothing(subscriber("none", "deleted"));
  const std::vector<Publish> retained = subscriber("late", "large").receive(1);
  EXPECT_TRUE(retained.at(0).payload == large);
}

TEST_F(StoredBroker, NothingIsAcknowledgedBeforeItIsOnDiskAndNobodyElseWaits) {
  Client& durable = connect_persistent({.id = "durable"});
  durable.subscribe("owed", 2);
  durable.subscribe("casual", 0);
  Client& clean = subscriber("clean", "casual", 1);
  Client& source = connect("source");
  Client& other = connect("other");
  stall_journal(true);
  source.send(Publish{"owed", "1", 2});
  source.send(Publish{.topic = "kept", .payload = "2", .qos = 1, .id = 2, .retain = true});
  source.send(Publish{"devices/d/telemetry/t", "3", 1, 3});
  Client& newcomer = open();
  newcomer.send(Connect{.id = "newcomer", .clean = false, .properties = property("session_expiry", 60)});
  other.publish({"casual", "4", 1});
  clean.expect("PUBLISH casual=4 q1 #1");
  for (Client* const client : {&source, &durable, &newcomer}) {
    client->expect("nothing");
  }
  stall_journal(false);
  source.expect("PUBREC #1");
  source.expect("PUBACK #2");
  source.expect("PUBACK #3 0x10");
  newcomer.expect("CONNACK 0x00");
  durable.expect("PUBLISH owed=1 q2 #1");
}

TEST_F(StoredBroker, BothHalvesOfQos2ResumeWhereTheyWere) {
  Client& reader = connect_persistent({.id = "reader"});
  reader.subscribe("n", 2);
  Client& source = connect_persistent({.id = "source"});
  for (const unsigned id : {1U, 2U}) {
    source.send(Publish{"n", std::to_string(id), 2, id});
    source.expect(fmt::format("PUBREC #{}", id));
    reader.expect(fmt::format("PUBLISH n={0} q2 #{0}", id));
  }
  reader.send(pubrec(1));
  reader.expect("PUBREL #1");
  source.send(pubrel(1));
  source.expect("PUBCOMP #1");
  cut_power();

  Client& reader_again = connect_persistent({.id = "reader"}, present);
  reader_again.expect("PUBREL #1");
  reader_again.expect("PUBLISH n=2 q2 #2 dup");
  Client& source_again = connect_persistent({.id = "source"}, present);
  source_again.send(Publish{.topic = "n", .payload = "2", .qos = 2, .id = 2, .dup = true});
  source_again.expect("PUBREC #2");
  expect_nothing(reader_again);
  source_again.send(Publish{"n", "3", 2, 1});
  reader_again.expect("PUBLISH n=3 q2 #3");
}

TEST_F(StoredBroker, AWillIsPublishedOnceIfItsClientStaysAway) {
  leave_subscribed("watcher", "status/#", 1);
  const auto will_of = [](const std::string& id) {
    return Publish{.topic = "status/" + id, .payload = "off", .qos = 1};
  };
  connect({.id = "away", .will = will_of("away")});
  connect_persistent({.id = "back", .will = will_of("back")});
  connect({.id = "polite", .will = will_of("polite")}).leave();
  simulator->advance(1s);
  cut_power();
  connect_persistent({.id = "back"}, present);
  simulator->advance(15s);
  cut_power();
  simulator->advance(15s);
  const std::vector<Publish> wills = connect_persistent({.id = "watcher"}, present).receive(SIZE_MAX);
  ASSERT_EQ(wills.size(), 1);
  EXPECT_EQ(wills[0].topic, "status/away");
}

TEST_F(StoredBroker, TimeGoesOnWhileThePowerIsOff) {
  leave_subscribed("reader", "n", 1);
  Client& brief = connect({.id = "brief", .clean = false, .properties = property("session_expiry", 50)});
  brief.leave();
  Client& source = connect("source");
  for (const std::uint32_t expiry_s : {50U, 150U, 1000U}) {
    source.publish({.topic = "n", .payload = "x", .qos = 1, .properties = property("expiry", expiry_s)});
  }
  source.publish({.topic = "r", .payload = "x", .qos = 1, .retain = true, .properties = property("expiry", 50)});
  cut_power(100s);
  simulator->advance(100s);
  EXPECT_EQ(simulator->drops(DropReason::expired), 2);
  connect_persistent({.id = "brief"}, "CONNACK 0x00");
  expect_nothing(subscriber("late", "r"));
  connect_persistent({.id = "reader"}, present).expect("PUBLISH n=x q1 #1 {expiry=800}");
}

TEST_F(StoredBroker, ACleanStartEndsAStoredSessionForGood) {
  leave_subscribed("reader", "n", 1);
  publish_numbers("n", 3);
  connect("reader");
  cut_power();
  expect_nothing(connect_persistent({.id = "reader"}, "CONNACK 0x00"));
}

TEST_F(StoredBroker, ASharedGroupKeepsItsQueueAndWhatAMemberHadNotAcknowledged) {
  leave_subscribed("two", "$share/g/n", 1);
  Client& one = connect_persistent({.id = "one"});
  one.subscribe("$share/g/n", 1);
  publish_numbers("n", 600);
  one.expect("PUBLISH n=0 q1 #1");
  cut_power();
  expect_numbers(connect_persistent({.id = "two"}, present), 600);
  expect_nothing(connect_persistent({.id = "one"}, present));
}

TEST_F(StoredBroker, AQueueOutgrowsMemoryAndKeepsItsOrderAndItsQuota) {
  begin("[limits]\nhold_bytes = 2000\nhold_budget_ms = 0\nin_flight_max = 2\nqueued_messages_max = 3000");
  Client& stuck = connect_persistent({.id = "stuck"});
  stuck.subscribe("n", 1);
  publish_numbers("n", 3010, 500);
  EXPECT_EQ(simulator->drops(DropReason::queue_full), 8);
  // If it were in memory, it would not need the maintenance task.
  simulator->storage().is_stalled[1] = true;
  const std::size_t from_memory = stuck.receive(SIZE_MAX).size();
  EXPECT_LT(from_memory, 20);
  simulator->storage().is_stalled[1] = false;
  expect_numbers(stuck, 3002 - static_cast<int>(from_memory), static_cast<int>(from_memory));
}

TEST_F(StoredBroker, RulesThatChangedApplyToWhatWasStored) {
  leave_subscribed("reader", "#", 1);
  connect_persistent({.id = "busy"}).subscribe("#", 1);
  publish_numbers("secret", 2);
  publish_numbers("open", 2);
  settings = "[[rule]]\neffect = 'deny'\nsubscribe = 'secret'";
  cut_power();
  expect_numbers(connect_persistent({.id = "reader"}, present), 2);
  expect_numbers(connect_persistent({.id = "busy"}, present), 2);
  EXPECT_EQ(simulator->drops(DropReason::receive_denied), 4);
}

TEST_F(StoredBroker, AQos2MessageThatTheRulesWithdrewIsReleasedThroughPowerCuts) {
  connect_persistent({.id = "reader"}).subscribe("secret", 2);
  connect("source").publish({"secret", "x", 2});
  for (const char* const rules : {"[[rule]]\neffect = 'deny'\nsubscribe = 'secret'", ""}) {
    settings = rules;
    cut_power();
    Client& reader = connect_persistent({.id = "reader"}, present);
    reader.expect("PUBREL #1");
    expect_nothing(reader);
  }
}

TEST_F(StoredBroker, WhatWasInFlightComesAgainInTheOrderOfItsSendingThoughIdentifiersWrapped) {
  Client& panel = connect_persistent({.id = "panel"});
  panel.subscribe("n", 1);
  Client& source = connect("source");
  for (unsigned left = UINT16_MAX - 3; left > 0;) {
    const unsigned count = std::min(left, 200U);
    for (unsigned id = 1; id <= count; ++id) {
      source.send(Publish{"n", "", 1, id});
    }
    ASSERT_EQ(panel.receive(count).size(), count);
    source.receive(1);
    left -= count;
  }
  panel.leave();

  // The scan's message waits for the window, and so is stored after the live one that follows it.
  Client& narrow = connect_persistent({.id = "panel", .properties = property("receive_max", 2)}, present);
  source.publish({.topic = "door", .payload = "old", .qos = 2, .retain = true});
  source.publish({"n", "", 1});
  source.publish({"n", "", 1});
  narrow.subscribe("door", 2);
  settle();
  source.publish({.topic = "door", .payload = "new", .qos = 2, .retain = true});
  narrow.receive(2);
  narrow.expect("PUBLISH door=old q2 #65535 retain");
  narrow.expect("PUBLISH door=new q2 #1");
  cut_power();

  Client& back = connect_persistent({.id = "panel"}, present);
  back.expect("PUBLISH door=old q2 #65535 retain dup");
  back.expect("PUBLISH door=new q2 #1 dup");
  connect("source").publish({"n", "next", 1});
  back.expect("PUBLISH n=next q1 #2");
}

TEST_F(StoredBroker, AScanThatIsDoneAgainDoesNotOvertakeTheQueue) {
  leave_subscribed("panel", "#", 1);
  publish_numbers("n", 1);
  queue_a_replaced_value();
  connect_persistent({.id = "panel", .properties = property("receive_max", 1)}, present).subscribe("door", 1);
  cut_power();
  EXPECT_EQ(payloads_for(connect_persistent({.id = "panel"}, present)), "0 old new ");
}

TEST_F(StoredBroker, AGroupsMessageDoesNotLetAScanOvertakeWhatIsOnDisk) {
  leave_subscribed("panel", "door", 1);
  queue_a_replaced_value();
  simulator->storage().is_stalled[1] = true;
  Client& panel = connect_persistent({.id = "panel"}, present);
  panel.subscribe("door", 1);
  panel.subscribe("$share/g/n", 1);
  publish_numbers("n", 1);
  settle();
  simulator->storage().is_stalled[1] = false;
  EXPECT_EQ(payloads_for(panel), "0 old new ");
}

TEST_F(StoredBroker, ARetainedScanThatWasCutShortIsDoneAgain) {
  Client& source = connect("source");
  for (int number = 0; number < 1500; ++number) {
    source.publish({.topic = fmt::format("r/{}", number), .payload = "x", .qos = 1, .retain = true});
  }
  connect_persistent({.id = "reader"}).subscribe("r/#", 1);
  cut_power();
  EXPECT_EQ(connect_persistent({.id = "reader"}, present).receive(SIZE_MAX).size(), 1500);
  simulator->advance(1s);
  cut_power();
  expect_nothing(connect_persistent({.id = "reader"}, present));
}

TEST_F(StoredBroker, AFullRetainedStoreRefusesNewTopicsAndTakesUpdates) {
  for (const char* const limit : {"retained_messages_max = 8", "retained_bytes_max = 16"}) {
    begin(fmt::format("[limits]\n{}", limit));
    Client& source = connect("source");
    for (char topic = 'a'; topic < 'i'; ++topic) {
      source.publish({.topic = {topic}, .payload = "0", .qos = 1, .retain = true});
    }
    Client& live = subscriber("live", "#", no_retained);
    for (unsigned id = 1; id <= 8; ++id) {
      source.send(Publish{.topic = std::to_string(id), .payload = "x", .qos = 1 + id % 2, .id = id, .retain = true});
      source.send(Publish{.topic = {static_cast<char>('`' + id)}, .payload = "1", .qos = 1, .id = 9, .retain = true});
    }
    for (unsigned id = 1; id <= 8; ++id) {
      source.expect(fmt::format("{} #{} 0x97", id % 2 == 0 ? "PUBACK" : "PUBREC", id));
      source.expect("PUBACK #9");
    }
    EXPECT_EQ(payloads_for(live), "1 1 1 1 1 1 1 1 ");
    EXPECT_EQ(simulator->drops(DropReason::retained_refused), 8);
    cut_power();
    EXPECT_EQ(payloads_for(subscriber("late", "#")), "1 1 1 1 1 1 1 1 ");
  }
}

TEST_F(StoredBroker, PublishersThatRaceForTheLastRetainedPlacesKeepWhatWasAcknowledged) {
  for (int round = 0; round < 8; ++round) {
    begin("[limits]\nretained_messages_max = 3");
    for (int number = 0; number < 12; ++number) {
      connect(std::to_string(number).c_str());
    }
    for (int number = 0; number < 12; ++number) {
      clients[number].send(Publish{.topic = std::to_string(number), .payload = "x", .qos = 1, .retain = true});
    }
    const auto acknowledged =
        std::ranges::count_if(clients, [](Client& it) { return it.next().summary == "PUBACK #1"; });
    EXPECT_GE(acknowledged, 3);
    cut_power();
    EXPECT_EQ(subscriber("late", "#").receive(SIZE_MAX).size(), acknowledged);
  }
}

TEST_F(StoredBroker, AFullDiskRefusesWhatItCannotKeepAndRecoversOnceThereIsRoom) {
  begin("[storage]\nidentity_percent_max = 100\n[telemetry]\nfilters = ['n', 'logged']", 192 * mib);
  leave_subscribed("reader", "n", 1);
  Client& casual = subscriber("casual", "chat", 1);
  Client& source = connect("source");
  int accepted = 0;
  for (std::string answer = "PUBACK #1"; answer == "PUBACK #1"; accepted += answer == "PUBACK #1" ? 1 : 0) {
    source.send(Publish{"n", std::to_string(accepted) + std::string(200'000, ' '), 1});
    simulator->advance(100ms);
    answer = source.next().summary;
    ASSERT_TRUE(answer == "PUBACK #1" || answer == "PUBACK #1 0x97") << answer << simulator->log();
  }
  expect_log("storage is full");
  connect_persistent({.id = "newcomer"}, "CONNACK 0x97");
  source.publish({.topic = "logged", .qos = 1, .retain = true});
  source.publish({"chat", "still here", 1});
  casual.expect("PUBLISH chat=still here q1 #1");
  cut_power();
  expect_numbers(connect_persistent({.id = "reader"}, present), accepted);
  simulator->advance(1min);
  connect("source").publish({"n", "more", 1});
}

TEST_F(StoredBroker, WithAFaultyWorkerTrafficThatNeedsNoDiskGoesOn) {
  leave_subscribed("reader", "n", 1);
  simulator->storage().worker.after_exchange = [](MutableBytes) { return storage::WorkerLink::Turn::crashed; };
  publish_numbers("n", 1);
  simulator->advance(2s);
  expect_log("storage is faulty");
  Client& casual = subscriber("casual", "chat", 1);
  Client& source = connect({.id = "source", .will = Publish{"gone", "x"}});
  source.send(Publish{"n", "refused", 1});
  source.expect("PUBACK #1 0x97");
  source.publish({"chat", "hello", 1});
  casual.expect("PUBLISH chat=hello q1 #1");
  simulator->storage().worker.after_exchange = nullptr;
  simulator->advance(2min);
  expect_numbers(connect_persistent({.id = "reader"}, present), 1);
}

TEST_F(StoredBroker, ASlowDiskHoldsThePublishersThatFeedIt) {
  Client& source = connect("source");
  stall_journal(true);
  for (int count = 0; count < 200; ++count) {
    source.send(Publish{"devices/d/telemetry/t", std::string(100'000, 'x')});
  }
  settle();
  EXPECT_GT(simulator->unread_bytes(), 10 * mib);
  stall_journal(false);
  simulator->advance(5s);
  EXPECT_EQ(simulator->unread_bytes() + simulator->all_drops(), 0);
}

TEST_F(StoredBroker, TheTelemetryLogIsReadWithinTheCallersRights) {
  begin("[[rule]]\neffect = 'deny'\nsubscribe = 'devices/secret/#'");
  Client& source = connect("source");
  for (const char* const topic : {"devices/open/telemetry/t", "devices/secret/telemetry/t", "devices/open/other"}) {
    source.send(Publish{topic, "reading"});
  }
  const auto ask = [&](const std::string& request) {
    source.send(Publish{"$ternmq/telemetry", request});
    return source.next().message.value();
  };
  const Publish page = ask("0 9999999999999999 0 devices/#");
  EXPECT_EQ(page.topic, "$ternmq/telemetry/page");
  EXPECT_TRUE(page.payload.contains("devices/open/telemetry/t"));
  EXPECT_FALSE(page.payload.contains("secret") || page.payload.contains("other"));
  EXPECT_EQ(ask("0 9999999999999999 18446744073709551615 #").payload, std::string(16, '\0'));
  EXPECT_TRUE(ask("0 1 0 devices/secret/#").payload.starts_with("no rule"));
  EXPECT_TRUE(ask("yesterday").payload.starts_with("a request is"));
}

// A client that keeps its session through reconnections, as the standard says.
struct Party {
  std::string id;
  unsigned qos = 0;
  Client* client = nullptr;
  std::map<unsigned, std::string> unanswered;  // What it sends again, by packet id.
  std::set<unsigned> awaiting_pubrel;
  std::map<std::string, int> got;
  std::set<std::string> acknowledged;

  void publish(unsigned number) {
    client->send(unanswered[number] = encode(v5, Publish{"n", fmt::format("{}:{}", qos, number), qos, number}));
  }

  void send_again() {
    for (const auto& [number, bytes] : unanswered) {
      client->send(bytes);
    }
  }

  bool react() {
    const Received packet = client->next();
    if (packet.message) {
      got[packet.message->payload] += packet.message->qos == 1 || awaiting_pubrel.insert(packet.id).second ? 1 : 0;
      client->send(packet.message->qos == 1 ? puback(packet.id) : pubrec(packet.id));
    } else if (packet.summary.starts_with("PUBREL")) {
      awaiting_pubrel.erase(packet.id);
      client->send(pubcomp(packet.id));
    } else if (packet.summary.starts_with("PUBREC")) {
      acknowledged.insert(fmt::format("{}:{}", qos, packet.id));
      client->send(unanswered[packet.id] = pubrel(packet.id));
    } else if (packet.size != 0) {
      acknowledged.insert(fmt::format("{}:{}", qos, packet.id));
      unanswered.erase(packet.id);
    }
    return packet.size != 0;
  }
};

class StoredSchedule : public StoredBroker {
 protected:
  void connect_all() {
    simulator->reads_settle = true;
    for (Party& party : parties) {
      party.client = &connect_persistent({.id = party.id}, present);
    }
    std::ranges::for_each(parties, &Party::send_again);
    simulator->reads_settle = false;
  }

  void run(std::uint32_t seed) {
    random.seed(seed);
    begin("[limits]\nin_flight_max = 4\nhold_bytes = 1024\nhold_budget_ms = 0");
    parties = {{"source-1", 1}, {"source-2", 2}, {"reader"}, {"member-1"}, {"member-2"}};
    for (const Party& party : parties) {
      const char* const filter = party.id == "reader" ? "n" : "$share/g/n";
      leave_subscribed(party.id.c_str(), party.qos != 0 ? "unused" : filter, 2);
    }
    connect_all();
    for (unsigned number = 1; number <= 150; ++number) {
      parties[random() % 2].publish(number);
      for (std::size_t events = random() % 30; events > 0; --events) {
        std::ignore = random() % 2 == 0 ? simulator->step() : parties[random() % parties.size()].react();
      }
      if (random() % 30 == 0) {
        cut_power();
        connect_all();
      } else if (random() % 40 == 0) {
        simulator->advance(std::chrono::seconds{random() % 40});
      }
    }
    simulator->reads_settle = true;
    while (std::ranges::any_of(parties, &Party::react)) {
    }
  }

  std::vector<Party> parties;
};

TEST_F(StoredSchedule, PowerCutsAtAnyMomentLoseNothingAndRepeatNoQos2Message) {
  for (std::uint32_t seed = 1; seed <= seed_count(20) && !HasFailure(); ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    run(seed);
    EXPECT_EQ(parties[0].acknowledged.size() + parties[1].acknowledged.size(), 150);
    for (const std::string& payload : parties[0].acknowledged) {
      EXPECT_GE(parties[2].got[payload], 1) << payload;
      EXPECT_GE(parties[3].got[payload] + parties[4].got[payload], 1) << payload;
    }
    for (const std::string& payload : parties[1].acknowledged) {
      EXPECT_EQ(parties[2].got[payload], 1) << payload;
      EXPECT_EQ(parties[3].got[payload] + parties[4].got[payload], 1) << payload;
    }
    EXPECT_EQ(simulator->all_drops(), 0) << simulator->log();
  }
}

}  // namespace
}  // namespace ternmq::test
