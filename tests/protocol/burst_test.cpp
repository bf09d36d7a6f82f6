// Messages that arrive back to back on one topic are routed together. Nobody may be able to tell.
#include <random>

#include "support/fixtures.hpp"

namespace ternmq::test {
namespace {

std::vector<std::string> summaries_until_end(Client& client) {
  std::vector<std::string> seen;
  for (Received packet = client.next(); packet.message && packet.message->payload != "end"; packet = client.next()) {
    seen.push_back(packet.summary);
  }
  return seen;
}

// Mostly repeats of the last topic, with everything that must end a burst in between.
std::vector<Publish> mixed_stream(int version) {
  std::mt19937 random(1);
  std::vector<Publish> messages;
  std::string topic = "t/a";
  for (unsigned number = 1; number <= 400; ++number) {
    topic = random() % 8 == 0 ? std::to_array({"t/a", "t/b", "t/ab", "denied"})[random() % 4] : topic;
    const std::size_t filler = std::to_array({0, 0, 0, 50, 118, 300, 2000, 2100})[random() % 8];
    messages.push_back({.topic = topic,
                        .payload = random() % 20 == 0 ? "" : std::to_string(number) + std::string(filler, 'x'),
                        .retain = random() % 30 == 0,
                        .properties = version == v5 && random() % 20 == 0 ? property("format", 1) : ""});
  }
  return messages;
}

TEST_P(BothVersions, ABurstGivesEverySubscriberWhatItsMessagesWouldAlone) {
  const auto play = [&](bool is_pipelined) {
    configure("[limits]\npayload_bytes_max = 2050\n[[rule]]\neffect = \"deny\"\npublish = [\"denied\"]");
    version = v311;
    std::vector readers{&subscriber("old", "#")};
    version = v5;
    readers.push_back(&subscriber("new", "t/+", 1));
    readers.push_back(&subscriber("member", "$share/g/t/#"));
    readers.push_back(&connect({.id = "small", .properties = property("packet_max", 200)}));
    readers.back()->subscribe("t/#");
    readers.push_back(&connect({.id = "aliased", .properties = property("alias_max", 2)}));
    readers.back()->subscribe("t/#");
    readers.push_back(&connect("numbered"));
    readers.back()->subscribe("t/#", 0, property("subscription", 7));
    version = GetParam();
    Client& source = subscriber("source", "t/#", version == v5 ? no_local : 0);

    std::string bytes;
    for (const Publish& message : mixed_stream(version)) {
      bytes += encode(version, message) + (is_pipelined ? "" : pingreq());
    }
    source.send(bytes + encode(version, Publish{"t/end", "end"}));
    std::vector<std::vector<std::string>> seen;
    for (Client* const reader : readers) {
      seen.push_back(summaries_until_end(*reader));
      EXPECT_GT(seen.back().size(), 100);
    }
    if (is_pipelined && version == v5) {
      expect_nothing(source);
    }
    return seen;
  };
  EXPECT_EQ(play(true), play(false));
}

TEST_P(BothVersions, AFaultBehindABurstClosesOnlyAfterTheBurst) {
  configure("[limits]\npacket_bytes_max = 200");
  Client& reader = subscriber("reader", "t");
  const std::string good = encode(version, Publish{"t", "good"});
  for (const auto& [bad, reason] : {std::pair{encode(version, Publish{"t", std::string(200, 'x')}), "0x95"},
                                    std::pair{encode(version, Publish{.topic = "t", .dup = true}), "0x81"},
                                    std::pair{packet(0x30, u16(1)), "0x81"}}) {
    expect_violation(fmt::format("{0}{0}{1}{0}", good, bad), reason);
    reader.expect("PUBLISH t=good");
    reader.expect("PUBLISH t=good");
    expect_nothing(reader);
  }
}

}  // namespace
}  // namespace ternmq::test
