#include "system/device.hpp"

#include <charconv>

namespace ternmq::simulation {
namespace {

enum PacketKind : std::uint8_t {
  connack = 2,
  publish_packet = 3,
  puback = 4,
  pubrec = 5,
  pubrel = 6,
  pubcomp = 7,
  suback = 9,
  unsuback = 11,
  pingresp = 13,
  disconnect = 14,
};

// No step of the wall clock reaches this far.
constexpr std::uint32_t long_expiry_s = 100 * 86'400;
// A client notices that the broker has restarted only when it sends a segment.
constexpr auto probe_interval = 3s;
constexpr unsigned request_id = 1000;
constexpr std::size_t large_payload_bytes = 32 * kib;

unsigned reason_in(const test::Received& packet) {
  const std::string& text = packet.summary;
  unsigned reason = 0;
  if (const std::size_t at = text.find(" 0x"); at != std::string::npos) {
    std::from_chars(&text[at + 3], text.data() + text.size(), reason, 16);
  }
  return reason;
}

}  // namespace

Device::Device(EventLog& event_log, Rng& rng, Model& model, ClientHost& host, std::size_t identity)
    : number(model.add_client(identity)),
      event_log_(event_log),
      rng_(rng),
      model_(model),
      host_(host),
      identity_(identity) {}

void Device::on_timer() {
  if (reads_again_at_ <= event_log_.now) {
    reads_again_at_ = never;
    host_.set_reading(connection_, true);
  } else if (phase_ == Phase::away) {
    phase_ = Phase::dialing;
    timer_ = never;
    dialed_at_ = model_.tick();
    connection_ = host_.dial(this, port_of(identity_));
  } else if (phase_ == Phase::leaving) {
    hang_up(CloseMode::close, away_);
  } else {
    ping();
  }
}

void Device::skip_delays() {
  timer_ = phase_ == Phase::dialing || phase_ == Phase::leaving ? timer_ : event_log_.now;
  reads_again_at_ = reads_again_at_ == never ? never : event_log_.now;
  away_ = 1ms;
}

void Device::begin_session() {
  version_ = rng_.percent(60) ? test::v5 : test::v311;
  // MQTT 3 needs a clean session to be rid of an earlier one.
  is_persistent_ = rng_.percent(login_odds.persists) && (version_ == test::v5 || !broker_may_keep_session_);
  subscription_count_ = 0;
  exchanges_.clear();
  request_.reset();
  awaiting_pubrel_.clear();
}

void Device::on_connected() {
  const bool starts = !can_resume_ || rng_.percent(login_odds.starts_afresh);
  if (starts) {
    begin_session();
  }
  keep_alive_s_ = rng_.percent(login_odds.has_keep_alive) ? 1 + rng_.below(3) : 0;
  test::Connect connect{.id = fmt::format("device-{}", number),
                        .clean = starts && (broker_may_keep_session_ || !is_persistent_),
                        .keep_alive_s = keep_alive_s_};
  connect.properties += is_persistent_ ? test::property("session_expiry", long_expiry_s) : "";
  connect.properties += rng_.percent(30) ? test::property("receive_max", 1 + rng_.below(4)) : "";
  ConnectionRecord connection{dialed_at_, starts, is_persistent_, keep_alive_s_ != 0};
  if (std::optional<Message> draft = login_odds.draw_will()) {
    const Message& will = *(connection.will = &model_.add_message(number, std::move(*draft)));
    connection.delays_will = version_ == test::v5 && rng_.percent(30);
    connect.will = {.topic = will.topic, .payload = will.payload, .qos = will.qos, .retain = will.retain};
    connect.will->properties = connection.delays_will ? test::property("will_delay", 1) : "";
    event_log_.trace("client {} has the will {} on {} at QoS {}", number, will.number, will.topic, will.qos);
  }
  event_log_.trace("client {} > CONNECT v{} clean={} persistent={}", number, version_, connect.clean, is_persistent_);
  model_.on_connect(number, std::move(connection));
  send(encode(version_, connect));
  can_resume_ = is_persistent_ && !connect.clean;
  broker_may_keep_session_ |= is_persistent_;
  phase_ = Phase::awaiting_connack;
  timer_ = event_log_.now + (keep_alive_s_ != 0 ? std::chrono::seconds{keep_alive_s_} : probe_interval);
  // These follow CONNECT at once, so they move between shards with it.
  for (const Exchange& exchange : exchanges_) {
    exchange.is_released ? send(test::pubrel(exchange.id)) : send(*exchange.message, exchange.id);
  }
  if (request_) {
    send_request();
  }
}

// The lowest free identifier, so that each is soon used again.
void Device::publish(Message draft) {
  Message& message = model_.add_message(number, std::move(draft));
  unsigned id = 1;
  while (std::ranges::find(exchanges_, id, &Exchange::id) != exchanges_.end()) {
    ++id;
  }
  if (message.qos != 0) {
    exchanges_.push_back({id, &message});
  }
  send(message, id);
}

void Device::send(Message& message, unsigned id) {
  const bool is_repeat = !message.sent.empty();
  event_log_.trace("client {} > PUBLISH {}={}{} q{} #{}{}{}", number, message.topic, message.number,
                   message.payload.empty() ? " (empty)" : "", message.qos, id, message.retain ? " retain" : "",
                   is_repeat ? " dup" : "");
  event_log_.count("QoS 2 publish repeated", is_repeat && message.qos == 2 ? 1 : 0);
  model_.on_publish(message);
  send(encode(version_, test::Publish{message.topic, message.payload, message.qos, id, message.retain, is_repeat,
                                      message.number % 4 == 0 ? test::property("expiry", long_expiry_s) : ""}));
}

void Device::subscribe(const std::string& filter, unsigned qos) {
  model_.on_subscribe(number, filter, qos);
  ++subscription_count_;
  request_ = {filter, qos};
  send_request();
}

void Device::unsubscribe(const std::string& filter) {
  model_.on_unsubscribe(number, filter);
  request_ = {filter};
  send_request();
}

void Device::send_request() {
  auto& [filter, qos, sendings] = *request_;
  ++sendings;
  event_log_.trace("client {} > {}SUBSCRIBE {} q{}", number, qos ? "" : "UN", filter, qos.value_or(0));
  send(qos ? encode(version_, test::Subscribe{{{filter, *qos}}, request_id})
           : encode(version_, test::Unsubscribe{{filter}, request_id}));
}

void Device::ping() {
  pings_.push_back({model_.tick(), event_log_.now});
  send(test::pingreq());
  timer_ = event_log_.now + (keep_alive_s_ != 0 ? std::chrono::seconds{keep_alive_s_} : probe_interval);
}

void Device::hang_up(CloseMode how, Duration away) {
  constexpr std::array manners{"closes its connection", "forgets its connection", "vanishes"};
  event_log_.trace("client {} {}", number, manners[std::to_underlying(how)]);
  host_.end_connection(connection_, how);
  go_away(away);
}

void Device::send_disconnect(Duration away) {
  event_log_.trace("client {} > DISCONNECT", number);
  model_.on_disconnect_sent(number);
  send(test::disconnect());
  phase_ = Phase::leaving;
  away_ = away;
  timer_ = event_log_.now + probe_interval;
}

void Device::stop_reading(Duration span) {
  event_log_.trace("client {} stops reading", number);
  host_.set_reading(connection_, false);
  reads_again_at_ = event_log_.now + span;
}

void Device::retire() {
  login_odds = {.starts_afresh = 100};
  is_retiring_ = true;
  send_disconnect(1ms);
}

void Device::go_away(Duration span) {
  phase_ = Phase::away;
  timer_ = is_retiring_ && !broker_may_keep_session_ ? never : event_log_.now + span;
  reads_again_at_ = never;
  input_.clear();
  pings_.clear();
}

void Device::on_ended() {
  event_log_.trace("client {} has lost its connection", number);
  if (phase_ != Phase::dialing) {
    model_.on_closed_by_broker(number);
  }
  go_away(phase_ == Phase::leaving ? away_ : rng_.span(1ms, 200ms));
}

bool Device::is_at_rest_since(RunTime then) const {
  return is_online() && exchanges_.empty() && !request_ && awaiting_pubrel_.empty() && answered_ping_at_ >= then;
}

void Device::on_received(std::string_view bytes) {
  input_ += bytes;
  try {
    for (std::optional<test::Received> packet; can_send() && (packet = test::decode(version_, input_));) {
      const unsigned type = static_cast<std::uint8_t>(input_.front()) >> 4;
      input_.erase(0, packet->size);
      on_packet(type, *packet);
    }
  } catch (const std::runtime_error& error) {
    event_log_.fail("client {} got a malformed packet: {}", number, error.what());
  }
}

void Device::on_packet(unsigned type, const test::Received& packet) {
  if (type != publish_packet && type != pingresp) {
    event_log_.trace("client {} < {}", number, packet.summary);
  }
  if ((type == connack) != (phase_ == Phase::awaiting_connack)) {
    event_log_.fail("client {} got {} out of turn", number, packet.summary);
  } else if (type == connack) {
    on_connack(packet);
  } else if (type == publish_packet) {
    on_message(*packet.message);
  } else if (type == pubrel) {
    event_log_.count("PUBREL repeated", awaiting_pubrel_.erase(packet.id) == 0 ? 1 : 0);
    send(test::pubcomp(packet.id));
  } else if (type == puback || type == pubrec || type == pubcomp) {
    on_acknowledgement(type, packet);
  } else {
    on_reply(type, packet);
  }
}

void Device::on_connack(const test::Received& packet) {
  if (reason_in(packet) != 0) {
    model_.on_login_refused(number);
    hang_up(CloseMode::close, rng_.span(50ms, 3s));
    return;
  }
  model_.on_connack(number, packet.summary.ends_with("present"));
  event_log_.count(version_ == test::v5 ? CoveragePoint("MQTT 5 login") : CoveragePoint("MQTT 3.1.1 login"));
  phase_ = Phase::online;
  can_resume_ = broker_may_keep_session_ = is_persistent_;
  if (is_retiring_) {
    send_disconnect(1ms);
  }
}

void Device::on_message(const test::Publish& message) {
  event_log_.trace("client {} < PUBLISH {}={} q{} #{}{}{}", number, message.topic,
                   std::string_view(message.payload).substr(0, message.payload.find(' ')), message.qos, message.id,
                   message.retain ? " retain" : "", message.dup ? " dup" : "");
  last_delivery_at_ = event_log_.now;
  event_log_.count("large message delivered", message.payload.size() >= large_payload_bytes ? 1 : 0);
  event_log_.count("very large message delivered", message.payload.size() > mib ? 1 : 0);
  if (const auto known = awaiting_pubrel_.find(message.id); known == awaiting_pubrel_.end()) {
    model_.on_delivery(number, {message.topic, message.payload, message.qos, message.retain});
  } else if (known->second == message.payload && message.qos == 2 && message.dup) {
    event_log_.count("QoS 2 delivery repeated");
  } else {
    event_log_.fail("client {} got another message as #{}, which still awaits its PUBREL", number, message.id);
  }
  if (message.qos == 2) {
    awaiting_pubrel_.try_emplace(message.id, message.payload);
  }
  if (message.qos != 0) {
    send(message.qos == 1 ? test::puback(message.id) : test::pubrec(message.id));
  }
}

void Device::on_acknowledgement(unsigned type, const test::Received& packet) {
  const auto exchange = std::ranges::find(exchanges_, packet.id, &Exchange::id);
  if (exchange == exchanges_.end() || (type == pubcomp) != exchange->is_released ||
      (type == puback) != (exchange->message->qos == 1)) {
    event_log_.fail("client {} did not await {}", number, packet.summary);
    return;
  }
  const unsigned reason = reason_in(packet);
  if (type != pubcomp) {
    model_.on_answer(number, exchange->message->sent.back());
    model_.on_acknowledged(*exchange->message, version_ == test::v5 ? std::optional(reason) : std::nullopt);
  }
  if (type == pubrec && reason < 0x80) {
    exchange->is_released = true;
    send(test::pubrel(packet.id));
  } else {
    exchanges_.erase(exchange);
  }
}

void Device::on_reply(unsigned type, const test::Received& packet) {
  constexpr unsigned shutting_down = 0x8B;
  constexpr unsigned keep_alive_timeout = 0x8D;
  const unsigned reason = reason_in(packet);
  if (type == pingresp && !pings_.empty()) {
    model_.on_answer(number, pings_.front().tick);
    answered_ping_at_ = pings_.front().at;
    pings_.pop_front();
  } else if (type == suback && request_ && request_->qos) {
    model_.on_suback(number, reason, request_->sendings > 1);
    request_.reset();
  } else if (type == unsuback && request_ && !request_->qos) {
    model_.on_unsuback(number, request_->filter);
    request_.reset();
  } else if (type != disconnect || (reason != shutting_down && reason != keep_alive_timeout)) {
    event_log_.fail("client {} did not await {}", number, packet.summary);
  }
}

}  // namespace ternmq::simulation
