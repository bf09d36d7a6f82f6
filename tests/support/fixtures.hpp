// The fixtures of the protocol tests. One whose name starts with Simulated always runs on the simulator, since it
// needs its clock or its counters. The others run on whichever target the environment names.
#pragma once
#include <gtest/gtest.h>

#include <algorithm>
#include <deque>
#include <set>

#include "sim/simulator.hpp"
#include "support/client.hpp"
#include "support/memory_files.hpp"

namespace ternmq::test {

using namespace std::chrono_literals;

// Names normative statements, as in "v5 [MQTT-3.1.0-1] [MQTT-3.1.0-2]". tests/project checks that none is missing.
void covers(const std::string& statements);

// A plain listener that lets anyone do anything. `more` continues the listener's table, and may start others.
std::string open_broker(const std::string& more = "");

// TERNMQ_TEST_SEEDS, or else the quick default.
std::uint32_t seed_count(std::uint32_t quick);

class Conversation : public testing::Test {
 protected:
  // Optional, before the first client.
  void configure(const std::string& more) { start({{"ternmq.toml", open_broker(more)}}); }
  void start(const Files& files);
  // On `disk`, if there is one, with what that holds.
  void simulate(config::Config config, std::uint32_t seed);

  Client& open();
  Client& connect(const Connect& request, const std::string& answer = "CONNACK 0x00", Where where = Where::current());
  Client& connect(const char* id, Where where = Where::current()) { return connect({.id = id}, "CONNACK 0x00", where); }
  // With a session that outlives the connection.
  Client& connect_persistent(Connect request, const std::string& answer = "CONNACK 0x00",
                             Where where = Where::current());
  Client& subscriber(const char* id, const std::string& filter, unsigned options = 0);

  // Returns once the broker has acted on all that was sent.
  void settle();
  void expect_nothing(Client& client, Where where = Where::current());
  // On a new connection, the bytes get these packets and then the end of the stream.
  void expect_refusal(const std::string& bytes, const std::vector<std::string>& answers,
                      Where where = Where::current());
  // The bytes close the connection of a client that has logged in.
  void expect_violation(const std::string& bytes, const std::string& reason, Where where = Where::current());

  int version = v5;
  TargetChoice choice = TargetChoice::from_environment();
  Simulator* simulator = nullptr;
  std::unique_ptr<SimulatedDisk> disk;
  std::unique_ptr<Target> target;
  std::deque<Client> clients;
};

class Mqtt5 : public Conversation {};

class Mqtt311 : public Conversation {
 protected:
  Mqtt311() { version = v311; }
};

class BothVersions : public Conversation, public testing::WithParamInterface<int> {
 protected:
  BothVersions() { version = GetParam(); }
};

class Simulated : public Conversation {
 protected:
  Simulated() { choice.kind = "simulated"; }

  Client& open_from(std::string_view address, ListenerIndex listener = 0) {
    return clients.emplace_back(simulator->open(address, listener), version);
  }
  // For a client of `open_broker`.
  [[nodiscard]] ShardIndex home_of_client(const std::string& client_id) const;
  void expect_log(const std::string& part, Where where = Where::current());
};

}  // namespace ternmq::test
