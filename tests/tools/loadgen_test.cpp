// The load generator's bookkeeping, against plain models.
#include <gtest/gtest.h>

#include <random>
#include <set>

#include "loadgen/histogram.hpp"
#include "loadgen/layout.hpp"
#include "loadgen/payload.hpp"
#include "mqtt/topic.hpp"

namespace ternmq::load {
namespace {

TEST(Histogram, AQuantileIsNeverLowAndUnderOnePercentHigh) {
  std::mt19937_64 random(1);
  std::array<Histogram, 2> halves;
  std::vector<std::int64_t> values{0, INT64_MAX};
  while (values.size() < 4096) {
    values.push_back(static_cast<std::int64_t>(random() >> (1 + random() % 63)));
  }
  for (const std::int64_t value : values) {
    halves[random() % 2].add(Histogram::Duration{value});
  }
  halves[0].add(halves[1]);
  std::ranges::sort(values);
  for (std::size_t rank = 16; rank <= values.size(); rank += 16) {
    const std::int64_t found = halves[0].quantile(static_cast<double>(rank) / 4096).count();
    EXPECT_GE(found, values[rank - 1]);
    EXPECT_LE(found - values[rank - 1], values[rank - 1] / 128);
  }
}

TEST(DeliveryTracker, TellsLossFromRepeatsAndDisorder) {
  constexpr std::uint32_t receiver_count = 3;
  for (const Audience audience : {Audience::every_subscriber, Audience::one_subscriber}) {
    const bool copies = audience == Audience::every_subscriber;
    std::mt19937 random(2);
    DeliveryTracker tracker(audience, receiver_count);
    std::set<std::pair<std::uint32_t, std::uint64_t>> seen;
    std::array<std::uint64_t, receiver_count> next{};
    Tally model;
    for (std::uint64_t step = 0; step < 20'000; ++step) {
      const auto receiver_index = static_cast<std::uint32_t>(random() % receiver_count);
      const std::uint64_t number = step / (step < 10'000 ? 20 : 2) + random() % 10;
      tracker.see(receiver_index, number);
      const bool is_new = seen.emplace(copies ? receiver_index : 0, number).second;
      model.duplicated += is_new ? 0 : 1;
      model.reordered += is_new && number < next[receiver_index] ? 1 : 0;
      next[receiver_index] = is_new ? std::max(next[receiver_index], number + 1) : next[receiver_index];
      ASSERT_EQ(tracker.passed(), copies ? std::ranges::min(next) : seen.size());
    }
    Tally tally;
    tracker.add_to(tally, 11'000);
    EXPECT_EQ(tally.delivered, seen.size());
    EXPECT_EQ(tally.lost, (copies ? receiver_count : 1) * 11'000 - seen.size());
    EXPECT_EQ(tally.duplicated, model.duplicated);
    EXPECT_EQ(tally.reordered, model.reordered);
  }
}

TEST(Payloads, AnyFlippedBitOrOtherTopicShows) {
  const Payloads payloads(40);
  const Stamp stamp{999'999, 123'456'789'012, Clock::now()};
  Buffer out;
  payloads.append(out, "t/1", stamp);
  const auto read = payloads.read("t/1", out.bytes());
  ASSERT_TRUE(read);
  EXPECT_EQ(std::tie(read->publisher, read->number, read->due), std::tie(stamp.publisher, stamp.number, stamp.due));
  EXPECT_FALSE(payloads.read("t/2", out.bytes()));
  EXPECT_FALSE(payloads.read("t/1", out.bytes().first(39)));
  for (std::size_t bit = 0; bit < 8 * out.size(); ++bit) {
    std::vector<std::uint8_t> altered(out.bytes().begin(), out.bytes().end());
    altered[bit / 8] ^= static_cast<std::uint8_t>(1U << bit % 8);
    EXPECT_FALSE(payloads.read("t/1", altered)) << bit;
  }
}

TEST(Layout, WildcardTopicsAreDistinctAndEachMatchesOneFilterOfItsSubscriber) {
  const Layout layout({Pattern::wildcards, 2, 7, 1500, 1100}, "run");
  std::vector<std::string> filters;
  while (filters.size() < layout.subscriptions()) {
    filters.push_back(layout.filter(filters.size()));
  }
  std::set<std::string> topics;
  for (std::uint32_t count = 0; count < 1500; ++count) {
    std::string topic;
    layout.next_topic(count % 2, count / 2, topic);
    topics.insert(topic);
    const auto matches = [&](const std::string& filter) { return mqtt::covers(filter, topic); };
    ASSERT_EQ(std::ranges::count_if(filters, matches), 1);
    const auto owner = static_cast<std::uint32_t>(std::ranges::find_if(filters, matches) - filters.begin()) % 7;
    EXPECT_EQ(layout.receiver_index(owner, count % 2, count / 2), owner);
    EXPECT_FALSE(layout.receiver_index((owner + 1) % 7, count % 2, count / 2));
  }
  EXPECT_EQ(topics.size(), 1500);
}

}  // namespace
}  // namespace ternmq::load
