#include "broker/state/address_counts.hpp"

#include <gtest/gtest.h>

#include <map>
#include <random>

namespace ternmq::test {
namespace {

TEST(AddressCounts, AgreeWithAMapWhileAddressesComeAndGo) {
  constexpr std::size_t connections_max = 1000;
  broker::AddressCounts counts(connections_max);
  std::mt19937_64 random(1);
  std::vector<std::uint64_t> connected;
  std::map<std::uint64_t, std::uint32_t> expected;
  for (int step = 0; step < 20'000; ++step) {
    const bool is_new = connected.empty() || random() % 4 != 0;
    std::uint64_t address = is_new ? random() : connected[random() % connected.size()];
    ASSERT_TRUE(counts.add(address));
    ASSERT_EQ(counts.of(address), ++expected[address]);
    connected.push_back(address);
    if (connected.size() == connections_max) {
      address = std::exchange(connected[random() % connected.size()], connected.back());
      connected.pop_back();
      counts.remove(address);
      ASSERT_EQ(counts.of(address), --expected[address]);
    }
  }
}

}  // namespace
}  // namespace ternmq::test
