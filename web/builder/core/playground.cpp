#include "playground.hpp"

#include <nlohmann/json.hpp>
#include "config/model/rights.hpp"
#include "mqtt/topic.hpp"

namespace ternmq::web {
namespace {

using config::Login;
using mqtt::PacketType;

constexpr mqtt::Version version = mqtt::Version::v5;
constexpr mqtt::PacketId only_id{1};
constexpr std::uint8_t first_failure_code = 0x80;

// Removes what would need a network, and keeps the access rules.
config::Config without_network(config::Config config) {
  config.bridges.clear();
  config.limits.memory_bytes_max = 0;
  for (config::Listener& listener : config.listeners) {
    listener.protocol = listener.protocol == config::Protocol::websocket ? config::Protocol::mqtt : listener.protocol;
    listener.proxy_from.clear();
    listener.qos_max = 1;  // At QoS 0 the broker would not say what became of a message.
  }
  return config;
}

// An address that the listener allows and, if it identifies clients by address, maps to this identity.
Address address_for(const config::Listener& listener, const std::string& identity) {
  const auto named = std::ranges::find(listener.address_identities, identity, [](const auto& it) { return it.second; });
  const Address usual = listener.allow_from.empty() ? Address::v4({192, 0, 2, 1}) : listener.allow_from.front().base;
  return parse_address(named != listener.address_identities.end() ? named->first : identity).value_or(usual);
}

broker::Principal principal_for(const config::Config& config, ListenerIndex index, std::string identity,
                                config::Role role) {
  const config::Listener& listener = config.listeners[index];
  if (listener.login == Login::certificate) {
    role = role_of(config.access, identity, role);
    return {std::move(identity), index, role, true};
  }
  const bool is_given = listener.login == Login::address || listener.login == Login::anonymous;
  return {is_given ? given_identity(listener, address_for(listener, identity)) : std::move(identity), index};
}

}  // namespace

Playground::Playground(config::Config config, Now now) : now_(now), supervisor_(without_network(std::move(config))) {
  take_turn();
}

void Playground::connect(std::uint32_t port, const std::string& identity, config::Role role) {
  const auto listener = std::ranges::find(config_.listeners, port, &config::Listener::port);
  TERNMQ_ASSERT(listener != config_.listeners.end());
  const auto index = static_cast<ListenerIndex>(listener - config_.listeners.begin());
  const auto socket = static_cast<Socket>(clients_.size());
  Client& client = clients_.emplace_back();
  client.principal = principal_for(config_, index, identity, role);
  client.id = fmt::format("page{}", clients_.size());
  const auto connection = shard_.on_accepted(index, {address_for(*listener, identity), 50'000}, socket);
  if (!connection) {
    close(socket);
    return;
  }
  client.connection = *connection;
  if (listener->transport == config::Transport::tls) {
    const std::string_view name = listener->login == Login::certificate ? std::string_view(identity) : "";
    client.unsent.append(to_bytes(
        fmt::format("{}{}/{}\n", config::role_unit_prefix, config::role_names[std::to_underlying(role)], name)));
  }
  mqtt::encode_connect(client.unsent, {.protocol = {version},
                                       .clean_start = true,
                                       .client_id = client.id,
                                       .user_name = identity,
                                       .password = to_bytes(identity)});
}

void Playground::subscribe(std::size_t number, const std::string& filter) {
  Client& client = clients_[number];
  client.asked = filter;
  client.fault = mqtt::check_topic_filter(filter);
  encode_subscribe(client.unsent, version, only_id, std::array{mqtt::SubscriptionRequest{filter}});
}

void Playground::publish(std::size_t number, const std::string& topic, std::string_view payload, bool retain) {
  Client& client = clients_[number];
  client.asked = topic;
  client.fault = mqtt::check_topic_name(topic);
  if (mqtt::encode_publish_head(
          client.unsent, {version},
          {.topic = topic, .payload_size = payload.size(), .id = only_id, .qos = mqtt::Qos{1}, .retain = retain})) {
    client.unsent.append(to_bytes(payload));
  }
}

void Playground::disconnect(std::size_t number) {
  if (std::exchange(clients_[number].is_open, false)) {
    ended_.push_back(clients_[number].connection);
    note(clients_[number], "closed", "", clients_[number].disconnect_reason);
  }
}

void Playground::close(Socket socket) {
  Client& client = clients_[std::to_underlying(socket)];
  disconnect(std::to_underlying(socket));
  std::erase(ended_, client.connection);
  client.owes_on_sent = false;
}

void Playground::send(Socket socket, Buffer bytes) {
  Client& client = clients_[std::to_underlying(socket)];
  client.owes_on_sent = true;
  client.received.append(bytes.bytes());
  for (auto frame = mqtt::next_frame(client.received.bytes(), UINT32_MAX); frame && !frame->empty();
       frame = mqtt::next_frame(client.received.bytes(), UINT32_MAX)) {
    on_packet(client, *frame);
    client.received.drop_front(frame->whole.size());
  }
}

void Playground::note(const Client& client, std::string_view kind, std::string_view topic, std::string_view text) {
  const auto number = std::ranges::find(clients_, client.id, &Client::id) - clients_.begin();
  events_.push_back(to_json_text(Json{
      {"kind", kind}, {"client", number}, {"identity", client.principal.identity}, {"topic", topic}, {"text", text}}));
}

void Playground::write(LogLevel /*level*/, std::string_view line) {
  events_.push_back(to_json_text(Json{{"kind", "log"}, {"text", line}}));
}

std::string Playground::reason_for(const broker::Verdict& verdict, bool is_publish) const {
  return std::string(verdict.why) +
         (verdict.rule != nullptr ? ": " + as_written(*verdict.rule, config_.dialect, is_publish) : "");
}

void Playground::on_packet(Client& client, const mqtt::Frame& frame) {
  if (frame.type() == PacketType::connack) {
    const std::uint8_t code = parse_connack(frame, version).value().code;
    note(client, code == 0 ? "connected" : "turnedAway", "",
         code == 0 ? config::role_names[std::to_underlying(client.principal.role)] : mqtt::explain_refusal(code));
  } else if (frame.type() == PacketType::suback) {
    on_suback(client, parse_suback(frame, version).value().front());
  } else if (frame.type() == PacketType::puback) {
    on_puback(client, parse_acknowledgement(frame, version).value().reason);
  } else if (frame.type() == PacketType::disconnect) {
    client.disconnect_reason =
        client.fault != nullptr
            ? std::string(client.fault->text)
            : fmt::format("code {:#x}", std::to_underlying(parse_disconnect(frame, version).value().reason));
  } else if (frame.type() == PacketType::publish) {
    if (const auto message = parse_publish(frame, version)) {
      note(client, "received", message->topic, to_text(message->payload));
    }
  }
}

// The broker has already decided. The access check is repeated only to get its explanation.
void Playground::on_suback(Client& client, std::uint8_t code) {
  const auto shared = mqtt::split_shared(client.asked);
  const std::string_view filter = shared ? shared->filter : client.asked;
  const broker::Verdict verdict = client.fault != nullptr
                                      ? broker::Verdict{false, client.fault->text}
                                      : access_.check_subscribe(client.principal.as(client.id), filter);
  const bool is_granted = code < first_failure_code;
  if (is_granted) {
    client.filters.emplace_back(filter);
  }
  note(client, is_granted ? "subscribed" : "subscribeRefused", client.asked,
       is_granted == verdict.allows ? reason_for(verdict, false) : fmt::format("code {:#x}", code));
}

void Playground::on_puback(Client& client, mqtt::Reason reason) {
  const broker::Verdict verdict = access_.check_publish(client.principal.as(client.id), client.asked);
  const bool is_taken = std::to_underlying(reason) < first_failure_code;
  const std::string otherwise =
      is_taken ? "a request to the broker" : fmt::format("code {:#x}", std::to_underlying(reason));
  note(client, is_taken ? "published" : "publishRefused", client.asked,
       is_taken == verdict.allows ? reason_for(verdict, true) : otherwise);
  for (const Client& other : clients_) {
    const broker::Verdict delivery = access_.check_receive(other.principal.as(other.id), client.asked);
    const auto matches = [&](const std::string& filter) { return mqtt::covers(filter, client.asked); };
    if (is_taken && verdict.allows && other.is_open && !delivery.allows &&
        std::ranges::any_of(other.filters, matches)) {
      note(other, "withheld", client.asked, reason_for(delivery, false));
    }
  }
}

// Returns whether there is more to do.
bool Playground::take_turn() {
  shard_.begin_turn(now_);
  for (Client& client : clients_) {
    if (std::exchange(client.owes_on_sent, false)) {
      shard_.on_sent(client.connection, true);
    }
    if (const Buffer bytes = std::move(client.unsent); client.is_open && !bytes.empty()) {
      shard_.on_received(client.connection, bytes.bytes());
    }
  }
  for (const ConnectionId connection : std::exchange(ended_, {})) {
    shard_.on_receiving_ended(connection);
  }
  const RunTime due = shard_.end_turn();
  return due <= now_.run || !ended_.empty() || std::ranges::any_of(clients_, &Client::owes_on_sent);
}

std::vector<std::string> Playground::run(Now now) {
  constexpr int turns_max = 1000;
  now_ = now;
  for (int turns = 0; turns < turns_max && take_turn(); ++turns) {
  }
  return std::exchange(events_, {});
}

}  // namespace ternmq::web
