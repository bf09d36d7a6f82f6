#include "broker/state/ticket_secrets.hpp"

#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>

#include "tls/rig.hpp"

namespace ternmq::test {
namespace {

using broker::StoredTicketSecrets;

TEST(TicketSecretsEntry, Version1IsReadWholeAndAnyOtherTextGivesNewSecrets) {
  std::ifstream file(std::filesystem::path(__FILE__).parent_path() / "../config/golden/tickets-v1.txt");
  std::string golden;
  std::getline(file, golden);
  const Rig rig(nullptr);
  const std::unique_ptr<Crypto> crypto = rig.make_crypto();

  const StoredTicketSecrets stored = StoredTicketSecrets::from_text(golden, *crypto);
  EXPECT_EQ(stored.made_at, WallTime{std::chrono::seconds{1'799'000'000}});
  EXPECT_EQ(stored.secrets[0].back(), 0xA1);
  EXPECT_EQ(stored.secrets[1].back(), 0xB2);
  EXPECT_EQ(stored.to_text(), golden);

  for (const std::string& text : {std::string(), "2" + golden.substr(1), golden.substr(0, golden.size() - 2)}) {
    const StoredTicketSecrets fresh = StoredTicketSecrets::from_text(text, *crypto);
    EXPECT_FALSE(fresh.made_at);
    EXPECT_NE(fresh.secrets[0], stored.secrets[0]);
    EXPECT_NE(fresh.secrets[0], fresh.secrets[1]);
  }
}

}  // namespace
}  // namespace ternmq::test
