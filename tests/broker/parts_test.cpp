// Parts of the broker, each built with what it needs and no shard.
#include <gtest/gtest.h>

#include <array>

#include "broker/limits/drop_reporter.hpp"
#include "broker/protocol/rate_limiter.hpp"
#include "broker/state/flow_control.hpp"
#include "broker/state/session_table.hpp"
#include "broker/state/shard_context.hpp"
#include "sim/memory_supervisor.hpp"
#include "tls/openssl_crypto.hpp"

namespace ternmq::test {
namespace {

class MachineWithoutSockets final : public Machine {
 public:
  void send(Socket /*socket*/, Buffer /*bytes*/) override { ADD_FAILURE(); }
  void finish_sending(Socket /*socket*/) override { ADD_FAILURE(); }
  void pause(Socket /*socket*/) override { ADD_FAILURE(); }
  void resume(Socket /*socket*/) override { ADD_FAILURE(); }
  void close(Socket /*socket*/) override { ADD_FAILURE(); }
  void detach(Socket /*socket*/) override { ADD_FAILURE(); }
  Socket adopt(DetachedSocket /*socket*/, ConnectionId /*connection*/) override {
    ADD_FAILURE();
    return {};
  }
  void dial(DialId /*id*/, const std::string& /*host*/, std::uint16_t /*port*/,
            const std::string& /*source*/) override {
    ADD_FAILURE();
  }
  void wake(ShardIndex /*shard*/) override { ADD_FAILURE(); }
};

class BrokerPart : public testing::Test {
 public:
  broker::Connection& connect() { return context.connections.create(ListenerIndex{0}, Endpoint{}); }
  broker::Session& add_session(std::string_view client_id) {
    return sessions.create(std::string(1, '\0').append(client_id), {});
  }

  MemorySupervisor supervisor{config::Config{}};
  std::unique_ptr<Crypto> crypto = tls::make_crypto(*supervisor.first_setup());
  MachineWithoutSockets machine;
  broker::SharedState shared{supervisor, 1, *crypto};
  broker::ShardContext context{shared, 0, machine, *crypto, supervisor};
  broker::SessionTable sessions{context};
};

TEST_F(BrokerPart, FlowControlResumesAConnectionWhenItsLastHoldEnds) {
  broker::FlowControl flow{context};
  broker::Connection& connection = connect();
  broker::FlowControl::hold(connection);
  broker::FlowControl::hold(connection);
  flow.release(connection.id);
  EXPECT_EQ(flow.resumed_count(), 0);
  flow.release(connection.id);
  ASSERT_EQ(flow.resumed_count(), 1);
  EXPECT_EQ(flow.take_resumed(), connection.id);
}

TEST_F(BrokerPart, FlowControlDoesNotReleaseTheNextConnectionInASlot) {
  broker::FlowControl flow{context};
  const ConnectionId gone = connect().id;
  context.connections.destroy(gone);
  broker::Connection& next = connect();
  ASSERT_EQ(next.id.slot, gone.slot);
  broker::FlowControl::hold(next);
  flow.release(gone);
  EXPECT_EQ(next.holds, 1);
}

TEST_F(BrokerPart, SessionTableKeepsQueuesOnlyWhileTheyHoldSomething) {
  broker::Session& idle = add_session("idle");
  broker::Session& busy = add_session("busy");
  sessions.queues_of(idle);
  sessions.queues_of(busy).awaiting_pubrel.push_back(mqtt::PacketId{1});
  std::vector<const broker::Session*> kept;
  sessions.free_empty_queues([&](const broker::Session& session) { kept.push_back(&session); });
  EXPECT_TRUE(idle.queues == nullptr);
  EXPECT_EQ(kept, std::vector<const broker::Session*>{&busy});
}

TEST_F(BrokerPart, RateLimiterHoldsAfterASecondsWorthOfPackets) {
  context.config.limits.device_packets_per_s = 10;
  broker::FlowControl flow{context};
  broker::RateLimiter limiter{context, flow};
  broker::Connection& connection = connect();
  connection.session = &add_session("device");
  constexpr std::array<std::uint8_t, 5> publish{0x30, 3, 0, 1, 't'};
  for (int sent = 0; sent < 10; ++sent) {
    EXPECT_EQ(connection.holds, 0);
    EXPECT_EQ(limiter.charge(connection, {publish, 2}), nullptr);
  }
  EXPECT_EQ(connection.holds, 1);
  context.now.run += std::chrono::milliseconds{500};
  limiter.advance();
  EXPECT_EQ(connection.holds, 0);
}

TEST_F(BrokerPart, DropReporterLogsTheFirstDropAndSumsTheRest) {
  broker::DropReporter drops{context};
  broker::Session& session = add_session("device");
  supervisor.log.clear();
  for (int count = 0; count < 3; ++count) {
    drops.record(broker::DropReason::queue_full, {.session = &session}, "a/b");
  }
  EXPECT_EQ(std::ranges::count(supervisor.log, '\n'), 1);
  drops.end_period();
  EXPECT_TRUE(supervisor.log.contains("dropped 2 more (queue_full)")) << supervisor.log;
  EXPECT_EQ(context.counters.drops[std::to_underlying(broker::DropReason::queue_full)].read(), 3);
}

}  // namespace
}  // namespace ternmq::test
