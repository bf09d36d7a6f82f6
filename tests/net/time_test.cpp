// Whose word moves the clock, and how far. tests/e2e/unikernel/test_guest_time.py has real servers.
#include <gtest/gtest.h>

#include "net/time/time_client.hpp"
#include "net/wire/ntp_wire.hpp"

namespace ternmq::net {
namespace {

using namespace std::chrono_literals;

TimeSample said_by(std::uint32_t address, Duration time, bool is_authenticated = false) {
  return {time, Ip{Ipv4{address}}, is_authenticated};
}

TEST(NetTime, MoreThanHalfOfAllServersMustAgreeWithinASecond) {
  EXPECT_EQ(count_votes({said_by(1, 10s), said_by(2, 11s), said_by(3, 900s)}, 3).value_or(TimeSample{}).wall_at_zero,
            11s);
  EXPECT_FALSE(count_votes({said_by(1, 10s), said_by(2, 11001ms), said_by(3, 900s)}, 3));
  EXPECT_FALSE(count_votes({said_by(1, 10s), said_by(2, 10s)}, 4));
  EXPECT_FALSE(count_votes({}, 1));
}

TEST(NetTime, NamesOfOneAddressHaveOneVote) { EXPECT_FALSE(count_votes({said_by(1, 10s), said_by(1, 10s)}, 3)); }

TEST(NetTime, AVoteIsAuthenticatedOnlyIfAMajorityIs) {
  const auto is_authenticated = [](bool second) {
    const auto vote = count_votes({said_by(1, 0s, true), said_by(2, 0s, second), said_by(3, 0s)}, 3);
    return vote && vote->is_authenticated;
  };
  EXPECT_FALSE(is_authenticated(false));
  EXPECT_TRUE(is_authenticated(true));
}

TEST(NetTime, AStepIsBoundedButForTheWayUpToTheFloor) {
  const ClockState above{.now = {}, .wall_at_zero = 10'000s, .floor = WallTime{9'900s}};
  EXPECT_EQ(bounded_step(above, said_by(1, 10'005s), 600s, false), 5s);
  EXPECT_EQ(bounded_step(above, said_by(1, 99'000s), 600s, false), 600s);
  EXPECT_EQ(bounded_step(above, said_by(1, 0s), 600s, false), -100s);
  EXPECT_EQ(bounded_step(above, said_by(1, 0s, true), 600s, false), -600s);
  EXPECT_EQ(bounded_step(above, said_by(1, 99'000s, true), 600s, true), 89'000s);
  const ClockState below{.now = {}, .wall_at_zero = 0s, .floor = WallTime{9'900s}};
  EXPECT_EQ(bounded_step(below, said_by(1, 99'000s), 600s, false), 10'500s);
}

TEST(NetTime, AKeyResponseIsWholeOnlyWithItsLastRecord) {
  using namespace std::string_literals;
  // NTPv4, AES-SIV, one cookie, port 4123, and the end.
  const std::string records = "\x80\1\0\2\0\0\x80\4\0\2\0\x0f\0\5\0\4wxyz\x80\7\0\2\x10\x1b\x80\0\0\0"s;
  for (std::size_t size = 0; size < records.size(); ++size) {
    const auto part = parse_key_response(to_bytes(records).first(size));
    EXPECT_TRUE(part && !part->is_whole) << size;
  }
  const KeyResponse whole = parse_key_response(to_bytes(records)).value_or(KeyResponse{});
  EXPECT_EQ(std::tuple(whole.is_whole, whole.cookies, whole.port), std::tuple(true, std::vector{"wxyz"s}, 4123));
  EXPECT_FALSE(parse_key_response(to_bytes("\x80\x63\0\0"s + records)));  // Critical, and unknown.
}

}  // namespace
}  // namespace ternmq::net
