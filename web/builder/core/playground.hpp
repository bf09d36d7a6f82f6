// A real broker shard on an in-memory machine, with MQTT 5 clients that the page controls.
#pragma once
#include <deque>

#include "base/json.hpp"
#include "broker/auth/authorizer.hpp"
#include "broker/shard.hpp"
#include "broker/state/shared_state.hpp"
#include "mqtt/client_side.hpp"
#include "stand_ins.hpp"

namespace ternmq::web {

// Clients are numbered from 0, as they connect. Every text is shorter than 64 KiB.
class Playground final : Machine, LogSink {
 public:
  Playground(config::Config config, Now now);

  void connect(std::uint32_t port, const std::string& identity, config::Role role);
  void subscribe(std::size_t number, const std::string& filter);
  void publish(std::size_t number, const std::string& topic, std::string_view payload, bool retain);
  void disconnect(std::size_t number);

  // Runs the broker until it has nothing to do. Returns what has happened since the last call: web/builder/src/core.ts
  // has the shape.
  std::vector<std::string> run(Now now);

 private:
  struct Client {
    ConnectionId connection;
    broker::Principal principal;
    std::string id;
    std::vector<std::string> filters;
    std::string asked;                       // The topic or filter that awaits its answer.
    const mqtt::Violation* fault = nullptr;  // Why `asked` is malformed, if it is.
    std::string disconnect_reason;
    Buffer unsent;
    Buffer received;
    bool owes_on_sent = false;
    bool is_open = true;
  };

  void note(const Client& client, std::string_view kind, std::string_view topic = "", std::string_view text = "");
  std::string reason_for(const broker::Verdict& verdict, bool is_publish) const;
  void on_packet(Client& client, const mqtt::Frame& frame);
  void on_puback(Client& client, mqtt::Reason reason);
  void on_suback(Client& client, std::uint8_t code);
  bool take_turn();

  void send(Socket socket, Buffer bytes) override;
  void finish_sending(Socket socket) override { disconnect(std::to_underlying(socket)); }
  void close(Socket socket) override;
  void pause(Socket /*socket*/) override {}
  void resume(Socket /*socket*/) override {}
  // There is one shard, and no bridge.
  void detach(Socket /*socket*/) override {}
  Socket adopt(DetachedSocket /*socket*/, ConnectionId /*connection*/) override { return {}; }
  void dial(DialId /*id*/, const std::string& /*host*/, std::uint16_t /*port*/,
            const std::string& /*source*/) override {}
  void wake(ShardIndex /*shard*/) override {}
  [[nodiscard]] bool wants(LogLevel level) const override { return level >= LogLevel::warning; }
  void write(LogLevel level, std::string_view line) override;

  Now now_;
  std::vector<std::string> events_;
  FixedSupervisor supervisor_;
  const config::Config& config_ = supervisor_.first_setup()->config();
  broker::Authorizer access_{config_};
  TrustingCrypto crypto_;
  broker::SharedState shared_{supervisor_, 1, crypto_};
  broker::Shard shard_{shared_, 0, *this, crypto_, *this};
  std::deque<Client> clients_;
  std::vector<ConnectionId> ended_;
};

}  // namespace ternmq::web
