#include "broker/transport/admission.hpp"

#include "base/text.hpp"
#include "broker/auth/authenticator.hpp"
#include "broker/limits/memory_budget.hpp"
#include "broker/state/flow_control.hpp"
#include "broker/state/shard_context.hpp"
#include "broker/transport/connection_handler.hpp"
#include "broker/transport/transport.hpp"

namespace ternmq::broker {
namespace {

// About 2 ms in all, counting the last login, which may exceed this budget.
constexpr std::uint32_t hash_rounds_per_turn = 4000 - Authenticator::rounds_in_turn_max;
constexpr std::uint32_t rounds_per_login_min = 20;
constexpr std::size_t handshake_bytes = 56 * kib;
// At a limit, a connection is safe from eviction for this long, unless its source has more pending connections than the
// new one's. A small device takes seconds to sign.
constexpr auto stranger_grace = std::chrono::seconds{2};
constexpr auto handshake_grace = std::chrono::seconds{10};
constexpr auto rest_without_slot = std::chrono::milliseconds{100};

constexpr mqtt::Violation no_memory_for_hash{mqtt::Reason::quota_exceeded,
                                             "memory is short, so its password cannot be checked"};

// The control socket has a few extra slots, so that an operator can connect to a full broker.
std::uint64_t connections_max(const config::Listener& listener, const config::Limits& limits) {
  return limits.connections_max + (listener.is_control ? 4U : 0U);
}

}  // namespace

FairQueue::Entry Admission::entry_of(const Connection& connection) const {
  return {connection.id, origin_of(connection.remote.address), context_.now.run};
}

bool Admission::is_costly(ListenerIndex listener) const {
  const config::Listener& settings = context_.config.listeners[listener];
  return !settings.is_control && settings.protocol != config::Protocol::http &&
         (settings.transport == config::Transport::tls || settings.login == config::Login::password ||
          settings.login == config::Login::jwt);
}

bool Admission::is_crowded(ListenerIndex listener) const {
  return (hellos_.is_crowded(context_.now.run) || logins_.is_crowded(context_.now.run)) && is_costly(listener);
}

bool Admission::has_had_its_share(ListenerIndex listener, const Endpoint& remote) {
  const Origin origin = origin_of(remote.address);
  const bool has = (hellos_.has_share_of(origin, context_.now.run) || logins_.has_share_of(origin, context_.now.run)) &&
                   is_costly(listener);
  if (has) {
    refuse(remote, "the broker is overloaded with logins, and too many from this address are waiting");
  }
  return has;
}

void Admission::refuse(const Endpoint& remote, std::string_view why) {
  context_.counters.turned_away += 1;
  context_.warn([&] { return fmt::format("refused {}: {}", to_string(remote), why); });
}

std::string Admission::want_of_room(ListenerIndex listener) {
  const config::Listener& settings = context_.config.listeners[listener];
  if (context_.shared.connections.used() >= connections_max(settings, context_.limits)) {
    return fmt::format("the broker has reached its limit of {} connections", context_.limits.connections_max);
  }
  if (context_.shared.listener_connections[listener].used() >= settings.connections_max) {
    return fmt::format("the listener has reached its limit of {} connections", settings.connections_max);
  }
  if (settings.is_control) {
    return {};
  }
  if (strangers_.size() >= context_.limits.pending_logins_max) {
    return fmt::format("too many pending logins: {} others have not logged in yet", strangers_.size());
  }
  return memory_budget_.is_past(MemoryBudget::Mark::closed) ? "memory is short" : "";
}

Connection* Admission::stranger_to_evict(ListenerIndex listener, const Endpoint& remote) {
  const FairQueue::Entry* const victim =
      strangers_.victim_for(origin_of(remote.address), context_.now.run - stranger_grace);
  Connection* const connection = victim != nullptr ? context_.connections.find(victim->connection) : nullptr;
  const bool listener_is_full =
      context_.shared.listener_connections[listener].used() >= context_.config.listeners[listener].connections_max;
  return connection != nullptr && (!listener_is_full || connection->listener == listener) ? connection : nullptr;
}

bool Admission::admits(ListenerIndex listener, const Endpoint& remote) {
  const config::Listener& settings = context_.config.listeners[listener];
  if (!settings.allows(remote.address) && !settings.is_proxy(remote.address)) {
    refuse(remote, "it is not in the listener's allow_from");
    return false;
  }
  if (const std::string why = want_of_room(listener); !why.empty() && stranger_to_evict(listener, remote) == nullptr) {
    refuse(remote, why);
    return false;
  }
  return true;
}

bool Admission::take_place(ListenerIndex listener, const Endpoint& remote) {
  if (!admits(listener, remote)) {
    return false;
  }
  const std::string why = want_of_room(listener);
  if (Connection* const victim = why.empty() ? nullptr : stranger_to_evict(listener, remote)) {
    connection_handler_.drop(*victim, "it had not logged in, and was evicted for a new connection: " + why);
    transport_.destroy(*victim);
  }
  // Another shard may have taken the last slot since the check above.
  SharedState& shared = context_.shared;
  const config::Listener& settings = context_.config.listeners[listener];
  if (shared.connections.take(1, connections_max(settings, context_.limits))) {
    if (shared.listener_connections[listener].take(1, settings.connections_max)) {
      return true;
    }
    shared.connections.give_back(1);
  }
  refuse(remote, "the connection limit has just been reached");
  return false;
}

void Admission::leave(const Connection& connection) {
  strangers_.erase(connection.id);
  end_work(connection);
}

void Admission::end_work(const Connection& connection) {
  const std::size_t slots_before = shaking_.size();
  shaking_.erase(connection.id);
  hellos_.erase(connection.id);
  logins_.erase(connection.id);
  if (shaking_.size() < slots_before) {
    try_hellos_at_ = {};
  }
}

void Admission::await_handshake(Connection& connection) {
  connection.awaits_handshake_turn = true;
  if (connection.tls == nullptr) {
    hellos_.push(entry_of(connection));
    try_hellos_at_ = {};
  } else {
    finishing_.push_back(connection.id);
  }
}

void Admission::await_login(const Connection& connection) { logins_.push(entry_of(connection)); }

void Admission::advance() {
  if (!finishing_.empty() || !hellos_.empty()) {
    run_handshakes();
  }
  if (has_login_work()) {
    run_logins();
  }
}

// A handshake step takes up to half a millisecond, and output is sent only when the turn ends. So of consecutive turns
// that handle messages, every other one runs no step. Turns with many messages run more steps, so that handshakes do
// not starve.
std::size_t Admission::steps_for_turn() {
  const std::uint64_t messages = context_.counters.received_messages.read() + context_.counters.sent_messages.read();
  const std::uint64_t in_turn = messages - std::exchange(messages_seen_, messages);
  has_given_way_ = in_turn != 0 && !has_given_way_;
  return has_given_way_ ? 0 : std::min<std::uint64_t>(1 + in_turn / 16, 8);
}

void Admission::run_handshakes() {
  for (std::size_t steps = steps_for_turn(); steps > 0; --steps) {
    // Handshakes in progress come first, since half their work is done. One step in four is reserved for new ones.
    if ((finishing_.empty() || ++steps_ % 4 == 0) && start_handshake()) {
      continue;
    }
    Connection* const connection = finishing_.empty() ? nullptr : context_.connections.find(finishing_.pop_front());
    if (connection != nullptr && connection->phase == Phase::handshaking) {
      transport_.shake_hands(*connection);
    }
  }
}

bool Admission::start_handshake() {
  constexpr int origins_tried_max = 16;
  if (hellos_.empty() || context_.now.run < try_hellos_at_) {
    return false;
  }
  const std::size_t affordable = memory_budget_.share_bytes() / 8 / handshake_bytes;
  const std::size_t slots = memory_budget_.is_past(MemoryBudget::Mark::starved)
                                ? 4
                                : std::min<std::size_t>(context_.limits.handshakes_max, affordable + 1);
  for (int tried = 0; tried < origins_tried_max; ++tried) {
    const FairQueue::Entry next = hellos_.next(context_.now.run);
    if (shaking_.size() >= slots) {
      const FairQueue::Entry* const victim = shaking_.victim_for(next.origin, context_.now.run - handshake_grace);
      if (victim == nullptr) {
        continue;
      }
      Connection& slow = *context_.connections.find(victim->connection);
      connection_handler_.drop(slow, "it had not finished its TLS handshake, and was evicted for a new one");
      transport_.destroy(slow);
    }
    Connection& connection = *context_.connections.find(next.connection);
    hellos_.erase(connection.id);
    shaking_.push(entry_of(connection));
    transport_.shake_hands(connection);
    return true;
  }
  try_hellos_at_ = context_.now.run + rest_without_slot;
  context_.warn([&] { return fmt::format("new TLS handshakes wait: {} are unfinished", shaking_.size()); });
  return false;
}

bool Admission::has_login_work() const {
  return check_ != nullptr ? check_->is_done.load(std::memory_order_acquire) : !logins_.empty() && context_.is_open();
}

void Admission::run_logins() {
  if (check_ != nullptr) {
    finish_check();
  }
  for (std::uint32_t spent = 0; spent < hash_rounds_per_turn && !logins_.empty() && check_ == nullptr;) {
    Connection& connection = *context_.connections.find(logins_.next(context_.now.run).connection);
    logins_.erase(connection.id);
    const std::uint32_t cost = authenticator_.cost(connection);
    if (cost > Authenticator::rounds_in_turn_max) {
      spent += rounds_per_login_min;
      start_check(connection);
    } else {
      spent += std::max(cost, rounds_per_login_min);
      connection_handler_.log_in(connection);
      flow_control_.resume(connection);
    }
  }
}

void Admission::start_check(Connection& connection) {
  const config::PasswordHash& hash = *authenticator_.hash_to_try(connection);
  // Argon2 keeps its memory while the shard continues to run, so it must fit the memory budget.
  if (hash.memory_kib != 0 && !memory_budget_.allows(hash.memory_kib * kib)) {
    connection_handler_.reject(connection, no_memory_for_hash,
                               "its Argon2 hash needs " + to_size_text(hash.memory_kib * kib));
    return;
  }
  check_ = std::make_shared<PasswordCheck>();
  check_->connection = connection.id;
  check_->password = to_text(authenticator_.password_of(connection));
  check_->verdict.hash = hash;
  context_.machine.run_in_background([check = check_, &crypto = context_.crypto] {
    check->verdict.matches = crypto.password_matches(check->verdict.hash, to_bytes(check->password));
    check->is_done.store(true, std::memory_order_release);
  });
}

void Admission::finish_check() {
  const std::shared_ptr<PasswordCheck> check = std::exchange(check_, nullptr);
  Connection* const connection = context_.connections.find(check->connection);
  if (connection == nullptr || connection->phase != Phase::logging_in) {
    return;
  }
  connection->arrival->verdict = std::make_unique<PasswordVerdict>(check->verdict);
  if (authenticator_.cost(*connection) != 0) {  // The account's hash changed during the check.
    await_login(*connection);
    return;
  }
  connection_handler_.log_in(*connection);
  flow_control_.resume(*connection);
}

RunTime Admission::next_deadline() const {
  if (!finishing_.empty() || has_login_work()) {
    return context_.now.run;
  }
  return hellos_.empty() ? never : std::max(try_hellos_at_, context_.now.run);
}

}  // namespace ternmq::broker
