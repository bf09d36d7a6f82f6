// Each container against a plain model.
#include <gtest/gtest.h>

#include <algorithm>
#include <deque>
#include <map>
#include <random>
#include <set>
#include <thread>

#include "base/buffer.hpp"
#include "base/containers/hash_index.hpp"
#include "base/containers/ring_queue.hpp"
#include "base/containers/slab.hpp"
#include "base/containers/spsc_ring.hpp"
#include "base/containers/timer_wheel.hpp"
#include "broker/model/topic_tree.hpp"
#include "broker/routing/topic_index.hpp"

namespace ternmq {
namespace {

TEST(BlockPool, ABlockHoldsWhatWasAskedAndItsSizeIsStable) {
  for (std::size_t size = 1; size < 2 * mib; size += 1 + size / 97) {
    const std::size_t block = BlockPool::block_size(size);
    ASSERT_TRUE(block >= size && block <= std::max<std::size_t>(64, size * 3 / 2)) << size;
    ASSERT_EQ(BlockPool::block_size(block), block);
  }
}

TEST(Buffer, BehavesLikeAString) {
  std::mt19937 random(1);
  BlockPool pool;
  Buffer buffer(&pool);
  std::string model;
  for (int step = 0; step < 5000; ++step) {
    const std::string more(random() % 3000, static_cast<char>(step));
    buffer.append(to_bytes(more));
    model += more;
    const std::size_t dropped = random() % (model.size() + 1);
    buffer.drop_front(dropped);
    model.erase(0, dropped);
    if (step % 7 == 0) {
      buffer.shrink();
      buffer = buffer.take();
    }
    ASSERT_EQ(to_text(buffer.bytes()), model);
  }
}

TEST(TimerWheel, ManyThatAreDueTogetherFireOverSeveralCalls) {
  TimerWheel wheel;
  std::deque<Timer> timers(10'000);
  const RunTime due{std::chrono::seconds{1}};
  for (Timer& timer : timers) {
    wheel.set(timer, due);
  }
  std::vector<int> fired;
  while (wheel.next_deadline() <= due) {
    wheel.expire<Timer>(due, [&count = fired.emplace_back()](Timer& /*timer*/) { ++count; });
  }
  EXPECT_EQ(fired, (std::vector{4096, 4096, 1808}));
}

TEST(TopicIndex, BehavesLikeASortedSet) {
  struct Entry {
    std::string topic;
  };
  std::mt19937 random(1);
  broker::TopicIndex<Entry> index;
  std::set<std::string, broker::TopicOrder> model;
  for (int step = 0; step < 60'000; ++step) {
    std::string topic;
    for (auto parts = 1 + random() % 6; parts > 0; --parts) {
      topic += std::array{"/", "a", "!", "b/", "\xC3\xA9", "a-long-level/"}[random() % 6];
    }
    auto cursor = index.lower_bound(topic);
    auto wanted = model.lower_bound(topic);
    for (int count = 0; count < 3 && wanted != model.end(); ++count, ++wanted, cursor.advance()) {
      ASSERT_EQ(cursor.entry()->topic, *wanted);
    }
    ASSERT_EQ(cursor.entry() == nullptr, wanted == model.end());
    ASSERT_EQ(index.find(topic) != nullptr, model.contains(topic));
    if (random() % 10 < (step / 10'000 % 2 == 0 ? 9U : 1U)) {  // It grows and shrinks by turns.
      ASSERT_EQ(index.find_or_add(topic).second, model.insert(topic).second);
    } else if (const Entry* const next = index.lower_bound(topic).entry()) {
      model.erase(next->topic);
      index.erase(*next);
    }
  }
}

TEST(RingQueue, BehavesLikeADeque) {
  std::mt19937 random(2);
  BlockPool pool;
  RingQueue<std::string> queue(&pool);
  std::deque<std::string> model;
  for (int step = 0; step < 20'000; ++step) {
    const std::string item = std::to_string(step) + std::string(20, '.');
    const auto index = static_cast<std::ptrdiff_t>(random() % (model.size() + 1));
    const auto action = random() % 100;
    if (action < 60) {
      queue.push_back(item);
      model.push_back(item);
    } else if (action < 98 && index < std::ssize(model)) {
      ASSERT_EQ(queue.take(index), model[index]);
      model.erase(model.begin() + index);
    } else if (action == 99) {
      const auto is_odd = [](const std::string& it) { return std::stoi(it) % 2 == 1; };
      queue.remove_if(is_odd);
      std::erase_if(model, is_odd);
    }
    ASSERT_EQ(queue.size(), model.size());
  }
  for (const std::string& item : model) {
    ASSERT_EQ(queue.pop_front(), item);
  }
}

TEST(HashIndex, BehavesLikeASetUnderCollisions) {
  std::mt19937 random(3);
  std::vector<int> items(500);
  std::set<const int*> model;
  HashIndex<int> index;
  for (int step = 0; step < 40'000; ++step) {
    const std::size_t which = random() % items.size();
    const std::uint64_t hash = UINT64_MAX - which % 61 * 7;  // Crowded, and wrapping round the table's end.
    int& item = items[which];
    ASSERT_EQ(index.find(hash, [&](const int& it) { return &it == &item; }) != nullptr, model.contains(&item));
    if (model.erase(&item) != 0) {
      index.erase(hash, item);
    } else if (step / 5000 % 2 == 0) {
      index.insert(hash, item);
      model.insert(&item);
    }
  }
}

TEST(Slab, AnOldIdFindsNothingInAReusedSlot) {
  struct Thing {
    explicit Thing(Id<Thing> its_id) : id(its_id) {}
    Id<Thing> id;
  };
  Slab<Thing> slab;
  const Id<Thing> old = slab.create().id;
  slab.destroy(old);
  const Thing& fresh = slab.create();
  EXPECT_EQ(fresh.id.slot, old.slot);
  EXPECT_EQ(slab.find(old), nullptr);
  EXPECT_EQ(slab.find(fresh.id), &fresh);
}

TEST(SpscRing, CarriesEverythingInOrderBetweenThreads) {
  constexpr int count = 20'000;
  SpscRing<int, 8> ring;
  const std::jthread producer([&] {
    for (int next = 0; next < count; std::this_thread::yield()) {
      while (next < count && !ring.full()) {
        ring.push(std::make_unique<int>(next++));
      }
    }
  });
  for (int next = 0; next < count; std::this_thread::yield()) {
    while (const auto item = ring.pop()) {
      EXPECT_EQ(*item, next++);
    }
  }
}

TEST(TimerWheel, FiresEachTimerOnTimeAndNeverSleepsPastOne) {
  struct Alarm : Timer {
    RunTime due = never;
  };
  using std::chrono::milliseconds;
  std::mt19937_64 random(4);
  const auto some_span = [&](unsigned bits) { return milliseconds{random() % (std::uint64_t{1} << random() % bits)}; };
  TimerWheel wheel;
  std::vector<Alarm> alarms(200);
  RunTime now{std::chrono::hours{5}};
  for (int step = 0; step < 20'000; ++step) {
    Alarm& alarm = alarms[random() % alarms.size()];
    alarm.due = step % 9 == 0 ? never : now + some_span(40);
    wheel.set(alarm, alarm.due);
    now += some_span(24);
    wheel.expire<Alarm>(now, [&](Alarm& fired) { EXPECT_LE(std::exchange(fired.due, never), now); });
    const RunTime first = std::ranges::min_element(alarms, {}, &Alarm::due)->due;
    ASSERT_GT(first, now);
    ASSERT_TRUE(wheel.next_deadline() > now && wheel.next_deadline() <= first);
  }
}

TEST(TimerWheel, ACancelledTimerWakesNobody) {
  TimerWheel wheel;
  Timer timer;
  wheel.set(timer, RunTime{std::chrono::milliseconds{200}});
  timer.cancel_timer();
  EXPECT_EQ(wheel.next_deadline(), never);
}

TEST(TopicTree, KeepsTheLongestLevelAndFindsOnlyWholeFilters) {
  const KeyedHash hash{};
  broker::TopicTree<std::string> tree(hash);
  const std::string longest(UINT16_MAX, 'x');
  for (const std::string& filter : {longest, std::string("a/b")}) {
    *tree.find_or_add(filter).value = "wanted";
    EXPECT_EQ(tree.filter_of(*tree.find(filter)), filter);
  }
  EXPECT_EQ(tree.find("a"), nullptr);
}

TEST(TopicTree, MatchesWhatThePlainRuleDoesAndFreesItsNodes) {
  struct Named {
    std::string filter;
    [[nodiscard]] bool empty() const { return filter.empty(); }
  };
  std::mt19937 random(5);
  const auto path = [&](std::vector<std::string> words) {
    std::string text = words[random() % words.size()];
    while (random() % 3 != 0 && !text.ends_with('#')) {
      text += "/" + words[random() % words.size()];
    }
    return text.empty() ? "a" : text;
  };
  KeyedHash hash;
  std::ranges::generate(hash.key, [&] { return static_cast<std::uint8_t>(random()); });
  broker::TopicTree<Named> tree(hash);
  std::set<std::string> filters;
  const auto toggle = [&](const std::string& filter) {
    auto& node = tree.find_or_add(filter);
    node.value->filter = filters.erase(filter) != 0 ? "" : *filters.insert(filter).first;
    EXPECT_EQ(tree.filter_of(node), filter);
    tree.prune(node);
  };
  for (int step = 0; step < 1500; ++step) {
    toggle(path({"a", "b", "", "$s", "+", "#"}));
    const std::string topic = path({"a", "b", "", "$s"});
    std::multiset<std::string> matched;
    tree.match(topic, [&](const Named& it) { matched.insert(it.filter); });
    std::multiset<std::string> wanted(filters.begin(), filters.end());
    std::erase_if(wanted, [&](const std::string& filter) { return !mqtt::covers(filter, topic); });
    ASSERT_EQ(matched, wanted) << topic;
  }
  std::ranges::for_each(std::set(filters), toggle);
  EXPECT_EQ(tree.node_count(), 0);
}

}  // namespace
}  // namespace ternmq
