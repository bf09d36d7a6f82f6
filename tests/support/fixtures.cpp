#include "support/fixtures.hpp"

#include "base/text.hpp"
#include "broker/state/shared_state.hpp"

namespace ternmq::test {

INSTANTIATE_TEST_SUITE_P(Protocol, BothVersions, testing::Values(v311, v5),
                         [](const auto& it) { return it.param == v5 ? "v5" : "v311"; });

void covers(const std::string& statements) {
  testing::Test::RecordProperty(statements.starts_with("v5") ? "v5" : "v311", statements);
}

std::string open_broker(const std::string& more) {
  return R"(
[[rule]]
publish = ["#", "$app/#"]
subscribe = ["#", "$app/#", "$barrier"]

[[listener]]
port = 0
bind = "127.0.0.1"
transport = "plain"
allow_from = ["127.0.0.0/8"]
login = "anonymous"
persistent_sessions = true
)" + more;
}

std::uint32_t seed_count(std::uint32_t quick) {
  const char* const chosen = secure_getenv("TERNMQ_TEST_SEEDS");
  return chosen != nullptr ? parse_number<std::uint32_t>(chosen).value_or(quick) : quick;
}

void Conversation::start(const Files& files) {
  clients.clear();
  target.reset();
  if (choice.kind != "simulated") {
    target = start_daemon(files.at("ternmq.toml"), choice);
    return;
  }
  Loaded loaded = load(files);
  if (!loaded.errors.empty()) {
    throw std::runtime_error(loaded.errors);
  }
  // Each test gets its own placement of sessions on shards, and --gtest_random_seed varies them all.
  const std::string name = testing::UnitTest::GetInstance()->current_test_info()->name();
  const auto seed = static_cast<std::uint32_t>(std::hash<std::string>{}(name) + GTEST_FLAG_GET(random_seed));
  disk = choice.stores ? std::make_unique<SimulatedDisk>() : nullptr;
  simulate(std::move(loaded.config), seed);
}

void Conversation::simulate(config::Config config, std::uint32_t seed) {
  clients.clear();
  target.reset();
  auto simulated = std::make_unique<Simulator>(std::move(config), choice.shards, seed, disk.get());
  simulator = simulated.get();
  target = std::move(simulated);
}

Client& Conversation::open() {
  if (target == nullptr) {
    configure("");
  }
  return clients.emplace_back(target->open(), version);
}

Client& Conversation::connect(const Connect& request, const std::string& answer, Where where) {
  Client& client = open();
  client.send(request);
  client.expect(answer, where);
  return client;
}

Client& Conversation::connect_persistent(Connect request, const std::string& answer, Where where) {
  request.clean = false;
  request.properties += property("session_expiry", 86'400);
  return connect(request, answer, where);
}

Client& Conversation::subscriber(const char* id, const std::string& filter, unsigned options) {
  Client& client = connect(id);
  client.subscribe(filter, options);
  return client;
}

void Conversation::settle() {
  if (simulator != nullptr) {
    simulator->settle();
    return;
  }
  // A retained scan visits each shard in turn, and a shared message makes two more hops.
  for (std::uint32_t round = 0; round < choice.shards + 2; ++round) {
    std::ranges::for_each(clients, &Client::pass_barrier);
  }
}

void Conversation::expect_nothing(Client& client, Where where) {
  settle();
  if (simulator != nullptr || client.has_kept_packet()) {
    client.expect("nothing", where);
  }
  client.send(pingreq());
  client.expect("PINGRESP", where);
}

void Conversation::expect_refusal(const std::string& bytes, const std::vector<std::string>& answers, Where where) {
  Client& client = open();
  client.send(bytes);
  for (const std::string& answer : answers) {
    client.expect(answer, where);
  }
  client.expect("closed", where);
}

void Conversation::expect_violation(const std::string& bytes, const std::string& reason, Where where) {
  Client& client = connect("offender", where);
  client.send(bytes);
  client.expect_closed_for(reason, where);
}

ShardIndex Simulated::home_of_client(const std::string& client_id) const {
  // The session's key: plain, no certificate, the identity "anonymous", and the id.
  return simulator->shared().home_of(std::string("puanonymous") + '\0' + client_id);
}

void Simulated::expect_log(const std::string& part, Where where) {
  settle();
  if (!simulator->log().contains(part)) {
    ADD_FAILURE_AT(where.file_name(), static_cast<int>(where.line())) << "the log lacks: " << part << "\n"
                                                                      << simulator->log();
  }
}

}  // namespace ternmq::test
