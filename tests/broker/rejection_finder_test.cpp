// Which messages a bridge blames when the remote broker closes its links.
#include "broker/bridge/rejection_finder.hpp"

#include <gtest/gtest.h>

namespace ternmq::test {
namespace {

using broker::RejectionFinder;
using Finding = RejectionFinder::Finding;

class RejectionFinding : public testing::Test {
 protected:
  static constexpr RejectionFinder::Sample small{1, 10};
  static constexpr RejectionFinder::Sample large{1, 5000};

  // A link that takes the small message, and ends soon after the other.
  Finding lose_link_after(const RejectionFinder::Sample& message) {
    now_ += std::chrono::seconds{1};
    std::ignore = finder_.on_up(now_);
    std::ignore = finder_.on_sent(small, now_);
    finder_.on_confirmed(small, now_);
    std::ignore = finder_.on_sent(message, now_);
    return finder_.on_down(now_);
  }

  int links_to_reject(const RejectionFinder::Sample& message) {
    int links = 1;
    while (lose_link_after(message) != Finding::rejected && links < 100) {
      ++links;
    }
    return links;
  }

  RejectionFinder finder_;
  RunTime now_;
};

TEST_F(RejectionFinding, SetsAsideOnlyMessagesOfThatTopicAndSize) {
  EXPECT_EQ(links_to_reject(large), 5);
  EXPECT_TRUE(finder_.sets_aside(large));
  EXPECT_TRUE(finder_.sets_aside({large.kind, large.bytes + 1}));
  EXPECT_FALSE(finder_.sets_aside(small));
  EXPECT_FALSE(finder_.sets_aside({large.kind + 1, large.bytes}));
}

TEST_F(RejectionFinding, IsSlowToBlameAMessageLikeOnesThatPassed) { EXPECT_EQ(links_to_reject(small), 100); }

TEST_F(RejectionFinding, TriesAgainAtGrowingIntervalsAndForgetsWhatPasses) {
  links_to_reject(large);
  EXPECT_EQ(finder_.retry_at() - now_, std::chrono::minutes{1});
  finder_.retry();
  EXPECT_FALSE(finder_.sets_aside(large));
  EXPECT_EQ(links_to_reject(large), 1);
  EXPECT_EQ(finder_.retry_at() - now_, std::chrono::minutes{2});

  finder_.retry();
  std::ignore = finder_.on_up(now_);
  EXPECT_TRUE(finder_.on_sent(large, now_));
  EXPECT_TRUE(finder_.on_confirmed(large, now_));
  EXPECT_EQ(lose_link_after(large), Finding::nothing);
  EXPECT_FALSE(finder_.sets_aside(large));
}

}  // namespace
}  // namespace ternmq::test
