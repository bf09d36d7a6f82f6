// Signed commands under power cuts, the stored ledger, and what the broker counts.
#include "base/text.hpp"
#include "broker/admin/command_verifier.hpp"
#include "broker/admin/signed_command.hpp"
#include "broker/state/shared_state.hpp"
#include "ctl/support/packing.hpp"
#include "support/tls_fixture.hpp"

namespace ternmq::test {
namespace {

using Section = broker::MetadataStore::Section;

class StoredManagement : public SimulatedTls {
 protected:
  void boot(std::uint32_t seed) {
    const std::string access = fmt::format("[access]\nmanagement = [\"boss\"]\nmanagement_keys = {{ boss = \"{}\" }}\n",
                                           to_hex(ctl::public_key_of(*key)));
    const Loaded loaded = load(with_server_files({{"ternmq.toml", access + tls_listener()}}));
    ASSERT_EQ(loaded.errors, "");
    choice.shards = 1 + seed % 3;
    simulate(loaded.config, seed);
  }

  static std::string ask(Client& client, const std::string& request) {
    client.send(Publish{std::string(broker::console_topic), request});
    return client.next().message.value_or(Publish{}).payload;
  }

  Publish command(const std::string& line) {
    const std::string text =
        broker::SignedCommand{.broker = simulator->shared().metadata.find(Section::state, "broker"),
                              .sequence = 1,
                              .valid_from = now_s() - 10,
                              .valid_until = now_s() + 100,
                              .line = line}
            .to_text();
    return {std::string(broker::management_topic), to_hex(ctl::sign(*key, to_bytes(text)).value) + "\n" + text};
  }

  std::int64_t now_s() { return simulator->storage().now().wall.time_since_epoch().count(); }

  void begin() {
    clients.clear();
    target.reset();
    disk = std::make_unique<SimulatedDisk>();
  }

  tls::Owned<EVP_PKEY> key{EVP_PKEY_Q_keygen(nullptr, nullptr, "ED25519")};
};

TEST_F(StoredManagement, ACommandsNumberAndItsEffectOutlastAPowerCutTogether) {
  std::mt19937 random(GTEST_FLAG_GET(random_seed));
  std::set<bool> outcomes;
  for (std::uint32_t steps = 0, has_ended = 0; has_ended == 0; steps += 1 + steps / 8) {
    SCOPED_TRACE(steps);
    begin();
    boot(steps);
    Client& writer = log_in("writer", config::Role::service);
    for (int number = 0; number < 6; ++number) {
      writer.publish({.topic = "devices/" + std::to_string(number), .payload = "x", .qos = 1, .retain = true});
    }
    Client& boss = log_in("boss");
    ask(boss, "status");
    boss.send(command("delete-retained #"));
    for (std::uint32_t step = 0; step < steps && has_ended == 0; ++step) {
      has_ended = simulator->step() ? 0 : 1;
    }
    auto left = disk->after(all_cuts[random() % all_cuts.size()], random);
    clients.clear();
    target.reset();
    disk = std::move(left);
    boot(steps + 1);
    const bool is_used_up = ask(log_in("boss"), "status").contains(R"("sequence":1)");
    EXPECT_EQ(simulator->shared().retained_messages.used(), is_used_up ? 0 : 6);
    EXPECT_TRUE(is_used_up || has_ended == 0);
    outcomes.insert(is_used_up);
  }
  EXPECT_EQ(outcomes.size(), 2);
}

TEST_F(StoredManagement, RefusalsAreBoundedAndCountedAndDisplaceNoCommand) {
  begin();
  boot(1);
  const auto refuse_some = [&](Client& client, int count) {
    for (int i = 0; i < count; ++i) {
      client.send(Publish{std::string(broker::management_topic), "junk"});
      client.next();
    }
  };
  Client& boss = log_in("boss");
  ask(boss, "status");
  boss.send(command("revoke serial=1f"));
  boss.next();
  const broker::MetadataStore& metadata = simulator->shared().metadata;
  refuse_some(boss, 100);
  EXPECT_EQ(metadata.all(Section::refusal).size(), 20);
  simulator->advance(std::chrono::minutes{1});
  expect_log("(79 more refusals were left out)");
  for (int round = 0; round < 10; ++round) {
    simulator->advance(std::chrono::minutes{20});
    refuse_some(boss, 20);
  }
  EXPECT_EQ(metadata.all(Section::refusal).size(), 200);
  EXPECT_EQ(metadata.all(Section::audit).size(), 1);
  EXPECT_TRUE(ask(boss, "audit 1").contains("revoke serial=1f"));
}

// These texts are the stored format.
TEST(StoredLedger, Format1Opens) {
  StoredState stored;
  for (const auto& [topic, value] :
       {std::pair{"$SYS/ternmq-ledger-1/device/612f62", "listed 1700000000 1700000060 10.0.0.7 1f"},
        {"$SYS/ternmq-ledger-1/serial/3166", "2026-01-01T00:00:00Z"},
        {"$SYS/ternmq-ledger-1/account/616e6e", "-"},
        {"$SYS/ternmq-ledger-1/state/636f6d6d616e64", "7\nboss\nlocal\nrevoke 1f"},
        {"$SYS/ternmq-ledger-1/identity/616e6e", "2026-01-02T00:00:00Z"},
        {"$SYS/ternmq-ledger-1/certificate/30303030303030313a3166", "2026-01-03T00:00:00Z"},
        {"$SYS/ternmq-ledger-1/lineage/6666", "service a1 b2 c3 d4"},
        {"$SYS/ternmq-ledger-1/later/61", "ignored"}}) {
    record::append(stored.chunks.emplace_back(), record::Retain{0, {.topic = topic, .rest = to_bytes(value)}});
  }
  const broker::MetadataStore metadata(stored);
  const auto device = broker::Device::parse(metadata.find(Section::device, "a/b"));
  EXPECT_EQ(std::tie(device.is_listed, device.first_seen, device.last_seen, device.address, device.serial),
            std::tuple(true, 1'700'000'000, 1'700'000'060, "10.0.0.7", "1f"));
  EXPECT_EQ(metadata.find(Section::serial, "1f"), "2026-01-01T00:00:00Z");
  EXPECT_EQ(metadata.find(Section::identity, "ann"), "2026-01-02T00:00:00Z");
  EXPECT_EQ(metadata.find(Section::certificate, "00000001:1f"), "2026-01-03T00:00:00Z");
  const auto basis = broker::LoginBasis::parse(metadata.find(Section::lineage, "ff")).value_or(broker::LoginBasis{});
  EXPECT_EQ(basis.chain, (ChainDigests{0xA1, 0xB2, {0xC3, 0xD4}}));
  EXPECT_EQ(basis.role_in_certificate, config::Role::service);
  EXPECT_EQ(metadata.find(Section::account, "ann"), broker::no_account);
  EXPECT_EQ(broker::CommandVerifier::unfinished_command(metadata), "revoke 1f");
}

TEST(StoredLedger, AConfigurationOfFormat1OpensUnderTheOwnOneAlone) {
  std::array<std::uint8_t, 32> sealed{};
  ASSERT_TRUE(parse_hex("000102030405060708090a0baafd28cb047401e24ce7597a7dd6835603a1f274", sealed));
  const auto opened_under = [&](const std::string& more) {
    const std::string own =
        "[[listener]]\nport = 1883\ntransport = 'plain'\nallow_from = ['10.0.0.0/8']\nlogin = 'anonymous'\n";
    return MemorySupervisor(load({{"ternmq.toml", own + more}}).config).first_setup()->unseal(to_text(sealed));
  };
  EXPECT_EQ(opened_under(""), "sent");
  EXPECT_EQ(opened_under("[limits]\nsessions_max = 7"), "sent");
  EXPECT_EQ(opened_under("identity = 'other'"), std::nullopt);
}

class SimulatedOperation : public Simulated {
 protected:
  std::uint64_t sum(broker::Counter broker::Counters::* counter) {
    settle();
    std::uint64_t total = 0;
    for (const broker::Counters& counters : simulator->shared().counters) {
      total += (counters.*counter).read();
    }
    return total;
  }
};

TEST_F(SimulatedOperation, BurstsCountAsTheirMessages) {
  using broker::Counters;
  for (const char* const id : {"a", "b", "c", "d"}) {
    subscriber(id, "t");
  }
  Client& source = connect("source");
  const std::uint64_t sent_before = sum(&Counters::sent_packets);
  std::string burst;
  for (int count = 0; count < 500; ++count) {
    burst += encode(version, Publish{"t", "123"});
  }
  source.send(burst);
  EXPECT_EQ(sum(&Counters::received_messages), 500);
  EXPECT_EQ(sum(&Counters::received_payload_bytes), 1500);
  EXPECT_EQ(sum(&Counters::received_packets), 500 + 5 + 4);
  EXPECT_EQ(sum(&Counters::sent_messages), 2000);
  EXPECT_EQ(sum(&Counters::sent_packets) - sent_before, 2000);
  EXPECT_EQ(sum(&Counters::sent_payload_bytes), 6000);
  EXPECT_EQ(sum(&Counters::clients), 5);
}

TEST_F(SimulatedOperation, InputThatWasWaitingEndsWithItsClientsAccess) {
  const std::string paced = "[limits]\ndevice_packets_per_s = 2\n";
  configure(paced);
  Client& source = connect("source");
  for (int number = 0; number < 20; ++number) {
    source.send(Publish{.topic = std::to_string(number), .payload = "x", .retain = true});
  }
  simulator->settle();
  const std::uint64_t taken = simulator->shared().retained_messages.used();
  ASSERT_LT(taken, 20);
  simulator->reload(load({{"ternmq.toml", open_broker(paced + "[access]\nregistry = 'allowlist'")}}).config);
  simulator->advance(60s);
  source.expect_closed_for("0x87");
  EXPECT_EQ(simulator->shared().retained_messages.used(), taken);
}

TEST_F(SimulatedOperation, NewRulesWithdrawWhatIsQueuedAndAForbiddenWill) {
  Client& sleeper = connect_persistent({.id = "sleeper"});
  sleeper.subscribe("#", 1);
  sleeper.leave();
  Client& source = connect({.id = "source", .will = Publish{"secret", "will", 1}});
  source.publish({"secret", "1", 1});
  source.publish({"open", "2", 1});
  Client& watcher = subscriber("watcher", "open");
  simulator->reload(
      load({{"ternmq.toml",
             open_broker("[[rule]]\neffect = \"deny\"\npublish = [\"secret\"]\nsubscribe = [\"secret\"]")}})
          .config);
  expect_log("reloaded the configuration");
  EXPECT_EQ(simulator->drops(broker::DropReason::publish_denied), 1);
  source.vanish();
  const std::vector<Publish> got = connect_persistent({.id = "sleeper"}, "CONNACK 0x00 present").receive(SIZE_MAX);
  ASSERT_EQ(got.size(), 1);
  EXPECT_EQ(got.front().topic, "open");
  expect_nothing(watcher);
}

}  // namespace
}  // namespace ternmq::test
