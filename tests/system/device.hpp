// An MQTT client that keeps its session through reconnections, as the standard says, and tells the model all it sees.
#pragma once
#include "support/packets.hpp"
#include "system/client_host.hpp"
#include "system/model.hpp"
#include "system/settings.hpp"

namespace ternmq::simulation {

class Device final : public ClientHandler {
 public:
  // How it logs in. Each is a chance in percent.
  struct LoginOdds {
    unsigned persists = 0;
    unsigned starts_afresh = 0;
    unsigned has_keep_alive = 0;
    std::function<std::optional<Message>()> draw_will = [] { return std::nullopt; };
  };

  Device(EventLog& event_log, Rng& rng, Model& model, ClientHost& host, std::size_t identity);

  // These need `can_send`, and a request also `!has_request`.
  void publish(Message draft);
  void subscribe(const std::string& filter, unsigned qos);
  void unsubscribe(const std::string& filter);
  void ping();

  // These need `is_online`. The device comes back after that long.
  void hang_up(CloseMode how, Duration away);
  void send_disconnect(Duration away);
  void stop_reading(Duration span);
  // Ends its session, and stays away.
  void retire();
  // Fires its reconnect, ping and resume-reading timers at once.
  void skip_delays();

  [[nodiscard]] RunTime due() const { return std::min(timer_, reads_again_at_); }
  void on_timer();

  [[nodiscard]] bool can_send() const { return phase_ == Phase::awaiting_connack || is_online(); }
  [[nodiscard]] bool is_online() const { return phase_ == Phase::online; }
  [[nodiscard]] bool has_request() const { return request_.has_value(); }
  [[nodiscard]] bool has_retired() const { return phase_ == Phase::away && timer_ == never; }
  [[nodiscard]] bool is_persistent() const { return is_persistent_; }
  // How many it has asked for in this session.
  [[nodiscard]] unsigned subscription_count() const { return subscription_count_; }
  // All its exchanges are complete, and the broker has answered a ping that was sent after then.
  [[nodiscard]] bool is_at_rest_since(RunTime then) const;
  [[nodiscard]] RunTime last_delivery_at() const { return last_delivery_at_; }

  const std::size_t number;
  LoginOdds login_odds;

 private:
  enum class Phase : std::uint8_t { away, dialing, awaiting_connack, online, leaving };

  struct Exchange {
    unsigned id;
    Message* message;
    bool is_released = false;
  };
  struct Request {
    std::string filter;
    std::optional<unsigned> qos;  // Empty for an UNSUBSCRIBE.
    unsigned sendings = 0;
  };
  struct Ping {
    Tick tick;
    RunTime at;
  };

  void on_connected() override;
  void on_received(std::string_view bytes) override;
  void on_ended() override;

  void begin_session();
  void go_away(Duration span);
  void send(const std::string& bytes) { host_.write(connection_, bytes); }
  void send(Message& message, unsigned id);
  void send_request();
  void on_packet(unsigned type, const test::Received& packet);
  void on_connack(const test::Received& packet);
  void on_message(const test::Publish& message);
  void on_acknowledgement(unsigned type, const test::Received& packet);
  void on_reply(unsigned type, const test::Received& packet);

  EventLog& event_log_;
  Rng& rng_;
  Model& model_;
  ClientHost& host_;
  std::size_t identity_;

  int version_ = test::v5;
  bool is_persistent_ = false;
  bool can_resume_ = false;
  bool broker_may_keep_session_ = false;
  bool is_retiring_ = false;
  unsigned subscription_count_ = 0;
  std::vector<Exchange> exchanges_;
  std::optional<Request> request_;
  std::map<unsigned, std::string> awaiting_pubrel_;  // The payloads, by packet id.

  Phase phase_ = Phase::away;
  ClientHost::ConnectionIndex connection_ = 0;
  Tick dialed_at_ = 0;
  std::string input_;
  std::deque<Ping> pings_;
  unsigned keep_alive_s_ = 0;
  Duration away_{};
  RunTime timer_;
  RunTime reads_again_at_ = never;
  RunTime answered_ping_at_;
  RunTime last_delivery_at_;
};

}  // namespace ternmq::simulation
