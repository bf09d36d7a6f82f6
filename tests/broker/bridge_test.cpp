// Bridges between simulated brokers, with links and power cut at seeded moments.
#include <numeric>

#include "support/fixtures.hpp"

namespace ternmq::test {
namespace {

std::string bridge(const std::string& more, const std::string& topic) {
  return "[[bridge]]\nname = \"out\"\naddress = \"far\"\ntransport = \"plain\"\nretry_max_s = 1\n" + more +
         "\n[[bridge.topic]]\n" + topic + "\n";
}

struct Site {
  Site(std::string its_settings, std::uint32_t seed) : settings(std::move(its_settings)), random(seed) { boot(); }

  void boot() {
    const Loaded loaded = load({{"ternmq.toml", open_broker(settings)}});
    EXPECT_EQ(loaded.errors, "");
    broker = std::make_unique<Simulator>(loaded.config, 1 + random() % 3, random(), disk.get());
  }

  void cut_power() {
    auto left = disk->after(all_cuts[random() % all_cuts.size()], random);
    broker.reset();
    disk = std::move(left);
    boot();
  }

  [[nodiscard]] Client client(const std::string& id, bool is_clean = true) const {
    Client made(broker->open(), v5);
    made.send(Connect{.id = id, .clean = is_clean, .properties = property("session_expiry", is_clean ? 0 : 86'400)});
    EXPECT_TRUE(made.next().summary.starts_with("CONNACK 0x00"));
    return made;
  }

  std::string settings;
  std::mt19937 random;
  std::unique_ptr<SimulatedDisk> disk = std::make_unique<SimulatedDisk>();
  std::unique_ptr<Simulator> broker;
};

// From a bridge to the listener of another broker.
struct Cable {
  Cable(const Site& from, const Site& to) {
    from.broker->advance(2s);
    near = from.broker->answer_dial();
    far = to.broker->open();
  }

  // Whether anything crossed.
  [[nodiscard]] bool carry() const {
    const std::string forth = near->read().value_or("");
    far->write(forth);
    const std::string back = far->read().value_or("");
    near->write(back);
    return !forth.empty() || !back.empty();
  }

  void carry_all() const {
    while (carry()) {
    }
  }

  std::unique_ptr<Wire> near;
  std::unique_ptr<Wire> far;
};

std::vector<int> numbers_for(Client client) {
  std::vector<int> numbers;
  for (const Publish& message : client.receive(SIZE_MAX)) {
    numbers.push_back(std::stoi(message.payload));
  }
  return numbers;
}

TEST(StoredBridge, Qos2CrossesOnceAndInOrderWhateverIsCut) {
  covers("v3.1.1 [MQTT-7.0.0-1]");
  for (std::uint32_t seed = 0; seed < std::min(seed_count(3), 200U); ++seed) {
    SCOPED_TRACE(seed);
    Site edge(bridge(seed % 2 == 0 ? "version = \"5\"" : "", "filter = \"#\"\ndirection = \"both\"\nqos = 2"), seed);
    Site centre("", seed + 1000);
    edge.client("reader", false).subscribe("down", 2);
    centre.client("reader", false).subscribe("up", 2);
    Cable(edge, centre).carry_all();
    std::vector<int> sent(120);
    std::iota(sent.begin(), sent.end(), 0);
    for (const int number : sent) {
      edge.client("writer").publish({"up", std::to_string(number), 2});
      centre.client("writer").publish({"down", std::to_string(number), 2});
      if (number % 15 != 0) {
        continue;
      }
      {
        const Cable cable(edge, centre);
        for (auto trips = edge.random() % 5; trips > 0 && cable.carry(); --trips) {
        }
      }
      (edge.random() % 2 == 0 ? edge : centre).cut_power();
    }
    Cable(edge, centre).carry_all();
    EXPECT_EQ(numbers_for(centre.client("reader", false)), sent);
    EXPECT_EQ(numbers_for(edge.client("reader", false)), sent);
  }
}

TEST(StoredBridge, ASharedSubscriptionCrossesInEitherDirection) {
  for (const char* const version : {"version = \"5\"", ""}) {
    for (const auto& [topic, from, to] : {
             std::tuple{"filter = '$share/g/jobs/#'", "jobs/1", "jobs/1"},
             {"filter = '#'\nlocal_prefix = 'here/'\nremote_prefix = '$share/g/jobs/'", "jobs/1", "here/1"},
         }) {
      const Site edge(bridge(version, std::string(topic) + "\ndirection = 'in'"), 1);
      const Site centre("", 2);
      Client reader = edge.client("reader");
      reader.subscribe(to, 1);
      const Cable cable(edge, centre);
      cable.carry_all();
      centre.client("writer").publish({from, "7", 1});
      cable.carry_all();
      EXPECT_EQ(numbers_for(std::move(reader)), std::vector{7}) << topic << edge.broker->log();
    }
    Site edge(bridge(version, "filter = '$share/g/jobs/#'"), 1);
    const Site centre("", 2);
    centre.client("reader", false).subscribe("jobs/1", 1);
    edge.client("writer").publish({"jobs/1", "7", 1});
    edge.cut_power();
    Cable(edge, centre).carry_all();
    EXPECT_EQ(numbers_for(centre.client("reader", false)), std::vector{7}) << edge.broker->log();
  }
}

TEST(StoredBridge, AMessageGoesRoundACircleOnce) {
  std::vector<Site> sites;
  sites.reserve(3);
  for (std::uint32_t seed = 0; seed < 3; ++seed) {
    sites.emplace_back(bridge("version = \"5\"", "filter = \"#\""), seed);
  }
  const std::array cables{Cable(sites[0], sites[1]), Cable(sites[1], sites[2]), Cable(sites[2], sites[0])};
  for (const Site& site : sites) {
    site.client("reader", false).subscribe("round", 1);
  }
  sites[0].client("writer").publish({"round", "7", 1});
  for (int trips = 0; trips < 20; ++trips) {
    std::ranges::for_each(cables, &Cable::carry_all);
  }
  for (const Site& site : sites) {
    EXPECT_EQ(numbers_for(site.client("reader", false)), std::vector{7});
  }
  EXPECT_EQ(sites[0].broker->drops(broker::DropReason::bridge_loop), 1);
}

TEST(StoredBridge, ItsQueueWaitsWhileItIsNotConfigured) {
  const std::string settings = bridge("", "filter = \"#\"\nlocal_prefix = \"a/\"\nremote_prefix = \"b/\"");
  Site edge(settings, 1);
  const Site centre("", 2);
  centre.client("reader", false).subscribe("b/#", 1);
  edge.client("writer").publish({"a", "1", 1});
  edge.settings = "";
  edge.cut_power();
  edge.client("writer").publish({"a/x", "2", 1});
  EXPECT_TRUE(edge.broker->log().contains("the bridge \"out\" is no longer configured"));
  edge.settings = settings;
  edge.cut_power();
  edge.client("writer").publish({"a/x", "3", 1});
  Cable(edge, centre).carry_all();
  EXPECT_EQ(numbers_for(centre.client("reader", false)), (std::vector{1, 3}));
}

TEST(StoredBridge, AMessageThatFindsNoRoomGoesAgain) {
  const std::string small = "[limits]\nqueued_messages_max = 2\nwhen_full = 'refuse'\n";
  for (const bool is_outgoing : {true, false}) {
    const Site edge(bridge("version = '5'", "filter = 'a'\ndirection = 'both'") + (is_outgoing ? "" : small), 1);
    const Site centre(is_outgoing ? small : "", 2);
    const Site& from = is_outgoing ? edge : centre;
    const Site& to = is_outgoing ? centre : edge;
    to.client("reader", false).subscribe("a", 1);
    Cable(edge, centre).carry_all();
    for (const char* const number : {"1", "2", "3"}) {
      from.client("writer").publish({"a", number, 1});
      Cable(edge, centre).carry_all();
    }
    EXPECT_EQ(numbers_for(to.client("reader", false)), (std::vector{1, 2}));
    Cable(edge, centre).carry_all();
    EXPECT_EQ(numbers_for(to.client("reader", false)), std::vector{3});
  }
}

// Returns the even numbers and the odd ones, which are larger. The first two links are cut early.
std::array<std::vector<int>, 2> publish_over_three_links(Site& edge, const Site& centre, unsigned qos) {
  std::array<std::vector<int>, 2> numbers;
  for (int link = 0; link < 3; ++link) {
    const Cable cable(edge, centre);
    for (int number = 20 * link; number < 20 * (link + 1); ++number) {
      const bool is_odd = number % 2 != 0;
      const std::string payload = std::to_string(number) + std::string(is_odd ? 300 : 0, ' ');
      edge.client("writer").publish({is_odd ? "odd" : "even", payload, qos});
      numbers.at(is_odd ? 1 : 0).push_back(number);
      edge.broker->advance(1ms);
      if (edge.random() % 4 == 0) {
        std::ignore = cable.carry();
      }
    }
    if (link == 2) {
      cable.carry_all();
    }
  }
  return numbers;
}

TEST(StoredBridge, WhatTheOtherBrokerRefusesIsKeptForTheNextLinkAndTheRestFlows) {
  for (std::uint32_t seed = 0; seed < 48; ++seed) {
    SCOPED_TRACE(seed);
    const bool is_too_large = (seed & 1U) != 0;
    const unsigned qos = 1 + (seed >> 1U & 1U);
    const std::string filter = (seed & 4U) != 0 ? "$share/g/#" : "#";
    Site edge(bridge("version = '5'", "qos = 2\nfilter = '" + filter + "'"), seed);
    if (seed % 3 == 0) {
      edge.broker = std::make_unique<Simulator>(load({{"ternmq.toml", open_broker(edge.settings)}}).config, 2, seed);
    }
    Site centre(is_too_large ? "[limits]\npacket_bytes_max = 200" : "[[rule]]\neffect = 'deny'\npublish = ['odd']", 2);
    centre.client("reader", false).subscribe("+", 2);
    const auto owed = publish_over_three_links(edge, centre, qos);
    const auto numbers_that_came = [&] {
      const std::vector<int> numbers = numbers_for(centre.client("reader", false));
      std::vector<int> distinct = numbers;
      std::ranges::sort(distinct);
      distinct.erase(std::ranges::unique(distinct).begin(), distinct.end());
      EXPECT_TRUE(qos == 1 || numbers == distinct) << testing::PrintToString(numbers);
      return distinct;
    };
    EXPECT_EQ(numbers_that_came(), owed[0]);
    EXPECT_GE(edge.broker->drops(broker::DropReason::bridge_refused), owed[1].size());

    if (seed % 3 == 1) {
      edge.broker->advance(1s);
      edge.cut_power();
    }
    centre.settings = "";
    centre.broker->advance(1s);
    centre.cut_power();
    Cable(edge, centre).carry_all();
    EXPECT_EQ(numbers_that_came(), owed[1]);
    EXPECT_EQ(edge.broker->drops(broker::DropReason::lost_in_storage), 0);
  }
}

TEST(StoredBridge, ARefusedRetainedMessageIsNotKeptOnceMoreForEachLink) {
  const Site edge(bridge("version = '5'", "filter = 'a'\nqos = 2"), 1);
  Site centre("[[rule]]\neffect = 'deny'\npublish = ['a']", 2);
  centre.client("reader", false).subscribe("a", 2);
  edge.client("writer").publish({.topic = "a", .payload = "1", .qos = 2, .retain = true});
  for (int link = 0; link < 5; ++link) {
    Cable(edge, centre).carry_all();
  }
  centre.settings = "";
  centre.cut_power();
  Cable(edge, centre).carry_all();
  EXPECT_EQ(numbers_for(centre.client("reader", false)), (std::vector{1, 1})) << "queued, and then retained";
}

TEST(StoredBridge, TheOtherBrokerGetsNothingButTheBridgesTopics) {
  const Site edge(bridge("", "filter = \"in/#\"\ndirection = \"in\""), 1);
  Client reader = edge.client("reader");
  reader.subscribe("#");
  const auto next_link = [&](char level) {
    edge.broker->advance(2s);
    std::unique_ptr<Wire> link = edge.broker->answer_dial();
    EXPECT_EQ(link->read().value_or("").at(8), level);
    return link;
  };
  next_link('\x84')->write(packet(0x20, u16(1)));
  const std::unique_ptr<Wire> link = next_link('\x04');
  link->write(packet(0x20, u16(0)) + encode(v311, Publish{"other", "1"}) +
              encode(v311, Publish{"$ternmq/console", "status"}) + encode(v311, Publish{"in/a", "2"}) +
              encode(v311, Subscribe{{{"#", 0}}}));
  reader.expect("PUBLISH in/a=2");
  EXPECT_EQ(edge.broker->drops(broker::DropReason::not_bridged), 2);
  EXPECT_EQ(link->read().value_or("").front(), '\x82');
  EXPECT_EQ(link->read(), std::nullopt);

  const std::unique_ptr<Wire> silent = next_link('\x04');
  silent->write(packet(0x20, u16(0)));
  edge.broker->advance(91s);
  EXPECT_TRUE(silent->read().value_or("").ends_with(pingreq()));
  EXPECT_TRUE(edge.broker->log().contains("is down: it was silent for longer than its keep-alive allows"));
}

}  // namespace
}  // namespace ternmq::test
