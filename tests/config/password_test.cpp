// Argon2id hashes in password files.
#include "tls/crypto/password.hpp"

#include <gtest/gtest.h>

#include "config/validate/password_file.hpp"
#include "support/memory_files.hpp"

namespace ternmq::test {
namespace {

// Of "password", as libargon2 itself encodes them.
constexpr std::string_view two_lanes =
    "$argon2id$v=19$m=256,t=2,p=2$c29tZXNhbHQ$bQk8UB/VmZZF4Oo79iDXuL5/0ttZwg2f/5U52iv1cDc";
// With the 64 bytes of salt and of digest that Mosquitto 2.1 takes.
constexpr std::string_view long_digest =
    "$argon2id$v=19$m=64,t=1,p=1$AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8gISIjJCUmJygpKissLS4vMDEyMzQ1"
    "Njc4OTo7PD0+Pw$HsPW64/+s8J1giR8FmX0144cw8VG8lHQiJi3OJkdihcTHXNE7p/KgHXqQtPYZUR30PJZuO7c95mWnsPqB+SYvg";

Loaded load_hash(std::string_view hash) {
  return load({{"mosquitto.conf", "listener 1\npassword_file p"}, {"p", "ann:" + std::string(hash)}});
}

TEST(Argon2, OnlyTheRightPasswordMatches) {
  for (const std::string_view written : {two_lanes, long_digest}) {
    const config::PasswordHash hash = load_hash(written).config.listeners.at(0).accounts->at("ann");
    EXPECT_EQ(tls::hash_password(hash, to_bytes("password")), hash.digest);
    for (const std::string_view wrong : {"Password", ""}) {
      EXPECT_NE(tls::hash_password(hash, to_bytes(wrong)).value(), hash.digest);
    }
    EXPECT_EQ(to_string(hash), written);
  }
}

TEST(Argon2, ItsCostIsBounded) {
  const auto with_costs = [](const std::string& costs) {
    return load_hash("$argon2id$v=19$" + costs + std::string(two_lanes.substr(two_lanes.find("$c29"))));
  };
  const Loaded usual = with_costs("m=47104,t=1,p=1");
  EXPECT_EQ(usual.config.listeners.at(0).accounts->at("ann").cost(), 94'208);
  for (const char* costs : {"m=262145,t=1,p=1", "m=65536,t=15,p=1", "m=4294967295,t=4294967295,p=1"}) {
    EXPECT_TRUE(with_costs(costs).errors.contains("p:1: the hash of \"ann\" costs too much")) << costs;
  }
  for (const char* costs : {"m=15,t=1,p=2", "m=64,t=0,p=1", "m=64,t=1,p=0", "m=4096,t=1,p=256", "t=1,m=64,p=1", ""}) {
    EXPECT_TRUE(with_costs(costs).warnings.contains("has no valid password hash")) << costs;
  }
}

}  // namespace
}  // namespace ternmq::test
