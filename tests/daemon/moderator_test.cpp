// When the loop lets input gather, in virtual time.
#include "daemon/io/wake_coalescer.hpp"

#include <gtest/gtest.h>

namespace ternmq::host {
namespace {

using namespace std::chrono_literals;

// A client writes once in each `gap`. One that awaits answers writes only once in a pause.
double share_of_pauses(WakeCoalescer& coalescer, RunTime& now, Duration gap, bool awaits_answers, int turns = 100'000) {
  int pauses = 0;
  std::size_t writes = 1;
  for (int turn = 0; turn < turns; ++turn) {
    const bool pauses_now = coalescer.wants_pause(now, 100 * writes);
    const Duration length = pauses_now ? std::max(coalescer.pause, gap) : gap;
    writes = awaits_answers ? 1 : static_cast<std::size_t>(length / gap);
    pauses += pauses_now ? 1 : 0;
    now += length;
  }
  return static_cast<double>(pauses) / turns;
}

TEST(WakeCoalescer, PausesOnlyForADenseStreamThatDoesNotWaitForIt) {
  WakeCoalescer coalescer(60us);
  RunTime now;
  EXPECT_EQ(share_of_pauses(coalescer, now, 30us, false), 0);
  EXPECT_GT(share_of_pauses(coalescer, now, 5us, false), 0.8);
  EXPECT_LT(share_of_pauses(coalescer, now, 5us, true), 0.001);
  EXPECT_GT(share_of_pauses(coalescer, now, 5us, false), 0.8);
}

TEST(WakeCoalescer, SilenceEndsThePausesAndZeroForbidsThem) {
  WakeCoalescer coalescer(60us);
  RunTime now;
  ASSERT_GT(share_of_pauses(coalescer, now, 1us, false, 1000), 0.5);
  for (int turn = 0; turn < 100; ++turn, now += 60us) {
    EXPECT_TRUE(!coalescer.wants_pause(now, 0) || turn < 9) << turn;
  }
  WakeCoalescer off(0us);
  EXPECT_EQ(share_of_pauses(off, now, 1us, false), 0);
}

}  // namespace
}  // namespace ternmq::host
