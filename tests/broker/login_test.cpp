// Passwords, lockout, and the logins of plain listeners.
#include "config/validate/password_file.hpp"
#include "support/tls_fixture.hpp"
#include "tls/crypto/password.hpp"

namespace ternmq::test {
namespace {

std::string account(const std::string& name, std::string_view password, std::uint32_t rounds = 10) {
  config::PasswordHash hash{.rounds = rounds, .salt = std::vector<std::uint8_t>(12, 7)};
  hash.digest = tls::hash_password(hash, to_bytes(password)).value_or(hash.digest);
  return name + ":" + to_string(hash) + "\n";
}

std::string plain_listener(const std::string& more) {
  return "[[listener]]\nport = 0\ntransport = \"plain\"\nallow_from = [\"10.0.0.0/8\", \"fd00::/16\"]\n" + more;
}

class SimulatedLogin : public SimulatedTls {
 protected:
  void serve_passwords(std::uint32_t rounds = 10) {
    serve(plain_listener("password_file = \"passwords\""),
          {{"passwords", account("ann", "right", rounds) + account("bob", "his")}});
  }

  std::string answer(const char* address, const std::string& user, const std::string& password) {
    Client& client = open_from(address);
    client.send(Connect{.id = std::to_string(clients.size()), .user = user, .password = password});
    return client.next().summary;
  }
};

TEST_F(SimulatedLogin, OnlyTheRightPasswordGetsIn) {
  serve_passwords();
  EXPECT_EQ(answer("10.0.0.1", "ann", "right"), "CONNACK 0x00");
  for (const auto& [user, password] : {std::pair{"ann", "wrong"}, {"ann", ""}, {"ann", "his"}, {"nobody", "right"}}) {
    EXPECT_EQ(answer("10.0.0.1", user, password), "CONNACK 0x86") << user << ":" << password;
  }
  EXPECT_EQ(answer("10.0.0.1", "", ""), "CONNACK 0x87");
  version = v311;
  EXPECT_EQ(answer("10.0.0.1", "ann", "wrong"), "CONNACK 0x04");
  EXPECT_FALSE(simulator->log().contains("right"));
}

TEST_F(SimulatedLogin, ALockoutBindsOneNameAtOneAddress) {
  serve_passwords();
  for (int guess = 0; guess < 5; ++guess) {
    answer("10.0.0.1", "ann", "guess");
    answer(guess % 2 == 0 ? "fd00::1" : "fd00::2", "bob", "guess");
  }
  EXPECT_EQ(answer("10.0.0.1", "ann", "right"), "CONNACK 0x86");
  expect_log(R"(user "ann" is locked out at this address)");
  EXPECT_EQ(answer("10.0.0.1", "bob", "his"), "CONNACK 0x00") << "another user behind the same NAT";
  EXPECT_EQ(answer("10.0.0.2", "ann", "right"), "CONNACK 0x00");
  EXPECT_EQ(answer("fd00::3", "bob", "his"), "CONNACK 0x86") << "the same /64";
  simulator->advance(62s);
  EXPECT_EQ(answer("10.0.0.1", "ann", "right"), "CONNACK 0x00");
}

TEST_F(SimulatedLogin, ASuccessForgetsEarlierFailures) {
  serve_passwords();
  for (int round = 0; round < 3; ++round) {
    for (int slip = 0; slip < 4; ++slip) {
      answer("10.0.0.1", "ann", "slip");
    }
    EXPECT_EQ(answer("10.0.0.1", "ann", "right"), "CONNACK 0x00");
  }
}

TEST_F(SimulatedLogin, AStormOfLoginsLeavesTurnsForTraffic) {
  choice.shards = 1;
  serve_passwords(5000);
  ASSERT_EQ(answer("10.0.0.1", "bob", "his"), "CONNACK 0x00");
  Client& established = clients.back();
  for (int i = 0; i < 40; ++i) {
    open_from("10.0.0.2").send(Connect{.id = std::to_string(i), .user = "ann", .password = "right"});
  }
  established.send(pingreq());
  simulator->reads_settle = false;
  while (established.next().summary != "PINGRESP") {
    ASSERT_TRUE(simulator->step());
  }
  EXPECT_LT(std::ranges::count_if(clients, [](Client& it) { return it.next().size != 0; }), 20);
}

TEST_F(SimulatedLogin, ACostlyHashGivesTheSameAnswersAndLocksOut) {
  serve_passwords(2000);
  EXPECT_EQ(answer("10.0.0.1", "ann", "right"), "CONNACK 0x00");
  EXPECT_EQ(answer("10.0.0.1", "nobody", "right"), "CONNACK 0x86") << "it is tried against that very hash";
  for (int guess = 0; guess < 5; ++guess) {
    EXPECT_EQ(answer("10.0.0.1", "ann", "guess"), "CONNACK 0x86");
  }
  EXPECT_EQ(answer("10.0.0.1", "ann", "right"), "CONNACK 0x86");
}

TEST_F(SimulatedLogin, AVerdictIsVoidOnceTheHashHasChanged) {
  choice.shards = 1;
  serve_passwords(2000);
  const auto config_with = [](std::string_view password) {
    return load({{"ternmq.toml", plain_listener("password_file = \"passwords\"")},
                 {"passwords", account("ann", password, 2000)}})
        .config;
  };
  // One of these reloads falls between the start of a hash and its end.
  for (int steps = 0; steps < 8; ++steps) {
    simulator->reload(config_with("old"));
    settle();
    Client& client = open_from(fmt::format("10.0.1.{}", steps));
    client.send(Connect{.id = "a", .user = "ann", .password = "old"});
    for (int step = 0; step < steps; ++step) {
      simulator->step();
    }
    simulator->reload(config_with("new"));
    settle();
    if (client.next().summary == "CONNACK 0x00") {
      client.expect("DISCONNECT 0x87");
    }
    client.expect("closed");
  }
}

TEST_F(SimulatedLogin, AHashThatMemoryCannotHoldIsRefused) {
  serve(plain_listener("password_file = \"passwords\""),
        {{"passwords", "ann:$argon2id$v=19$m=65536,t=1,p=1$c2FsdHNhbHQ$AAAAAAAAAAAAAAAAAAAAAA\n"}});
  simulator->memory = {.total_bytes = 64 * mib};
  EXPECT_EQ(answer("10.0.0.1", "ann", "any"), "CONNACK 0x97");
  expect_log("its Argon2 hash needs 64");
}

TEST_F(SimulatedLogin, OtherNetworksAreTurnedAwayBeforeAnyByte) {
  serve_passwords();
  for (const char* address : {"11.0.0.1", "fd01::1", "::1"}) {
    open_from(address).expect("closed");
  }
  expect_log("refused [fd01::1]:50001: it is not in the listener's allow_from");
}

TEST_F(SimulatedLogin, AnAddressCanBeTheLogin) {
  serve(plain_listener(
      "login = \"address\"\naddress_identities = { \"10.0.0.7\" = \"boiler\", \"FD00:0::7\" = \"pump\" }"));
  for (const auto& [address, identity] :
       {std::pair{"10.0.0.7", "boiler"}, {"fd00::7", "pump"}, {"10.0.0.8", "10.0.0.8"}}) {
    EXPECT_EQ(answer(address, "claimed", "ignored"), "CONNACK 0x00");
    clients.back().subscribe("devices/" + std::string(identity) + "/cmd/#");
  }
}

TEST_F(SimulatedLogin, ServerOnlyTlsTakesPasswordsAndGivesNoRole) {
  serve(
      "[[listener]]\nport = 0\ncertificate = \"server.crt\"\nkey = \"server.key\"\nlogin = \"password\"\n"
      "password_file = \"env:ACCOUNTS\"\n[access]\nservices = [\"ann\"]",
      {{"$ACCOUNTS", account("ann", "right")}});
  hello(nullptr, {.id = "a", .user = "ann", .password = "wrong"}).expect("CONNACK 0x86");
  Client& ann = hello(nullptr, {.id = "a", .user = "ann", .password = "right"});
  ann.expect("CONNACK 0x00");
  ann.send(Subscribe{{{"devices/ann/cmd/#", 0}, {"devices/#", 0}}});
  ann.expect("SUBACK #1 0x00 0x87");
}

TEST_F(SimulatedLogin, MosquittosRulesForNamesAndPasswordsHold) {
  start({{"mosquitto.conf", "listener 1883\nallow_anonymous true\npassword_file passwords\n"},
         {"passwords", account("ann", "right") + account("blank", "")}});
  EXPECT_EQ(answer("10.0.0.1", "", ""), "CONNACK 0x00") << "an empty name is anonymous";
  EXPECT_EQ(answer("10.0.0.1", "ann", std::string("right\0junk", 10)), "CONNACK 0x00");
  EXPECT_EQ(answer("10.0.0.1", "blank", ""), "CONNACK 0x87");
  EXPECT_EQ(answer("10.0.0.1", "unknown", "right"), "CONNACK 0x87");
}

}  // namespace
}  // namespace ternmq::test
