// What the model makes of logins, requests and their answers.
#include "system/model.hpp"

#include <utility>

namespace ternmq::simulation {
namespace {

constexpr unsigned first_failure_code = 0x80;
constexpr unsigned not_authorized_code = 0x87;
constexpr unsigned quota_exceeded_code = 0x97;

}  // namespace

std::size_t Model::add_client(std::size_t identity) {
  clients_.push_back({.identity = identity});
  return clients_.size() - 1;
}

Message& Model::add_message(std::size_t client, Message message) {
  message.number = messages_.size();
  message.client = client;
  if (!message.payload.empty()) {
    message.payload.insert(0, fmt::format("{} ", message.number));
  }
  return messages_.emplace_back(std::move(message));
}

void Model::on_down() {
  down_at_ = tick();
  for (Message& message : messages_) {
    if (!message.is_will) {
      message.settled_at = std::min(message.settled_at, down_at_);
    }
  }
}

void Model::on_connect(std::size_t client, ConnectionRecord connection) {
  Client& it = clients_[client];
  connection.opened_at = connection.written_after = tick();
  if (connection.starts_session) {
    it.session = &sessions_.emplace_back(Session{.client = client, .is_persistent = connection.is_persistent});
  }
  ++it.session->connects;
  if (connection.will != nullptr) {
    on_publish(*connection.will);
  }
  if (ConnectionRecord last = std::exchange(it.connection, std::move(connection)); last.will != nullptr) {
    it.unchecked_connections.push_back(std::move(last));
  }
}

void Model::on_connack(std::size_t client, bool has_session) {
  Client& it = clients_[client];
  Session& session = *it.session;
  if (has_session ? session.connects == 1 : session.confirmed_at != not_yet) {
    event_log_.fail("client {} {}", client, has_session ? "got a session that had ended" : "has lost its session");
  }
  if (const Message* const will = it.connection.will;
      will != nullptr && !may_be_allowed(client, Right::publish, will->topic, it.connection.opened_at)) {
    event_log_.fail("client {} logged in with a will on {}, which is denied", client, will->topic);
  }
  event_log_.count("session resumed after a restart", session.confirmed_at < down_at_ ? 1 : 0);
  session.confirmed_at = tick();
  it.connection.is_accepted = true;
  // Not at the CONNECT, since a login that fails ends no session.
  for (Session& earlier : sessions_) {
    if (earlier.client == client && &earlier != &session) {
      earlier.ended_at = std::min(earlier.ended_at, now_);
    }
  }
  for (const ConnectionRecord& earlier : std::exchange(it.unchecked_connections, {})) {
    check_will(earlier);
  }
}

// The next login has ended the connection, if nothing else did. It voids a will that has waited since a start, and
// resuming a session voids one that is delayed.
void Model::check_will(const ConnectionRecord& connection) const {
  Message& will = *connection.will;
  const bool may_be_void = connection.sent_disconnect || has_fault_since(connection.opened_at) ||
                           (connection.is_persistent && connection.delays_will);
  if (connection.is_accepted && !may_be_void) {
    will.accepted_at = now_;
  }
}

bool Model::may_refuse_will(std::size_t client) const {
  const ConnectionRecord& connection = clients_[client].connection;
  return connection.will != nullptr && !connection.is_accepted &&
         may_be_denied(client, Right::publish, connection.will->topic, connection.opened_at);
}

void Model::on_login_refused(std::size_t client) {
  const ConnectionRecord& connection = clients_[client].connection;
  if (!may_refuse_will(client) && !has_fault_since(connection.opened_at)) {
    event_log_.fail("client {} was refused for no reason", client);
  }
  if (connection.will != nullptr) {
    connection.will->is_refused = true;
  }
}

void Model::on_answer(std::size_t client, Tick asked_at) {
  ConnectionRecord& connection = clients_[client].connection;
  connection.written_after = std::max(connection.written_after, asked_at);
  // A stop publishes the wills that are not on disk, and then finishes the exchanges that are under way.
  if (connection.will != nullptr && stopping_at_ < connection.dialed_at) {
    connection.will->not_before = std::max(connection.will->not_before, asked_at);
    if (connection.will->first_seen_at < asked_at) {
      event_log_.fail("the will of client {} was published while it was connected", client);
    }
  }
}

void Model::on_closed_by_broker(std::size_t client) {
  const ConnectionRecord& connection = clients_[client].connection;
  if (connection.has_keep_alive || may_refuse_will(client) || has_fault_since(connection.dialed_at)) {
    return;
  }
  if (!connection.sent_disconnect) {
    event_log_.fail("the connection of client {} ended for no reason", client);
  } else if (connection.will != nullptr) {
    connection.will->is_withdrawn = true;
    event_log_.count("will withdrawn");
    if (connection.will->first_seen_at != not_yet) {
      event_log_.fail("the will of client {} was published in spite of its DISCONNECT", client);
    }
  }
}

void Model::on_publish(Message& message) {
  message.sent.push_back(tick());
  message.settled_at = not_yet;
  if (message.sent.size() > 1) {
    return;
  }
  message.not_before = now_;
  message.accepted_at = message.meets_no_fault ? now_ : not_yet;
  if (!message.is_will) {
    clients_[message.client].published.push_back(&message);
  }
  if (message.retain) {
    retained_[message.topic].push_back(&message);
  }
}

void Model::on_acknowledged(Message& message, std::optional<unsigned> reason) {
  message.settled_at = tick();
  const Tick since = message.sent.front();
  const bool is_in_doubt = may_be_denied(message.client, Right::publish, message.topic, since);
  if (reason.value_or(0) < first_failure_code) {
    message.accepted_at = reason || !is_in_doubt ? now_ : not_yet;
    if (reason && !may_be_allowed(message.client, Right::publish, message.topic, since)) {
      event_log_.fail("message {} on {} is denied, but was accepted", message.number, message.topic);
    }
    return;
  }
  message.is_refused = message.sent.size() == 1;
  if (reason == not_authorized_code && is_in_doubt) {
    event_log_.count("publish denied");
  } else if (reason == quota_exceeded_code && troubled_at_ > message.sent.back()) {
    event_log_.count("publish refused by storage");
  } else {
    event_log_.fail("message {} on {} was refused with {:#x} for no reason", message.number, message.topic, *reason);
  }
  if (message.is_refused && message.first_seen_at != not_yet) {
    event_log_.fail("message {} was delivered, and then refused", message.number);
  }
}

void Model::on_subscribe(std::size_t client, const std::string& name, unsigned qos) {
  on_unsubscribe(client, name);
  constexpr std::string_view share = "$share/";
  const std::size_t filter_at = name.starts_with(share) ? name.find('/', share.size()) + 1 : 0;
  clients_[client].session->subscriptions.push_back({name, name.substr(filter_at), qos, tick()});
}

void Model::on_suback(std::size_t client, unsigned code, bool was_repeated) {
  std::vector<Subscription>& subscriptions = clients_[client].session->subscriptions;
  Subscription& asked = subscriptions.back();
  if (code < first_failure_code) {
    if (code != asked.qos || !may_be_allowed(client, Right::receive, asked.filter, asked.asked_at)) {
      event_log_.fail("client {} should not have been granted {} at QoS {}", client, asked.name, code);
    }
    on_unsuback(client, asked.name);
    asked.granted_at = now_;
    asked.gone_at = not_yet;
    return;
  }
  event_log_.count("subscription denied");
  if (!may_be_denied(client, Right::receive, asked.filter, asked.asked_at)) {
    event_log_.fail("client {} was refused {} for no reason", client, asked.name);
  }
  if (!was_repeated) {  // Or an earlier attempt may have been granted.
    subscriptions.pop_back();
  }
}

void Model::on_unsubscribe(std::size_t client, const std::string& name) {
  for (Subscription& subscription : clients_[client].session->subscriptions) {
    subscription.is_in_doubt |= subscription.name == name;
  }
}

void Model::on_unsuback(std::size_t client, const std::string& name) {
  tick();
  for (Subscription& subscription : clients_[client].session->subscriptions) {
    if (subscription.name == name) {
      subscription.gone_at = std::min(subscription.gone_at, now_);
    }
  }
}

}  // namespace ternmq::simulation
