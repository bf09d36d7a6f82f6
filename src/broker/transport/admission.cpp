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
constexpr auto login_eviction_grace = std::chrono::seconds{2};
constexpr auto handshake_grace = std::chrono::seconds{10};
constexpr auto handshake_retry_delay = std::chrono::milliseconds{100};

constexpr mqtt::Violation no_memory_for_hash{mqtt::Reason::quota_exceeded,
                                             "memory is short, so its password cannot be checked"};

// The control socket has a few extra slots, so that an operator can connect to a full broker.
std::uint64_t connections_max(const config::Listener& listener, const config::Limits& limits) {
  return limits.connections_max + (listener.is_control ? 4U : 0U);
}

}  // namespace

FairQueue::Entry Admission::entry_of(const Connection& connection) const {
  return {connection.id, source_prefix_of(connection.remote.address), context_.now.run};
}

bool Admission::is_costly(ListenerIndex listener) const {
  const config::Listener& settings = context_.config.listeners[listener];
  return !settings.is_control && settings.protocol != config::Protocol::http &&
         (settings.transport == config::Transport::tls || settings.login == config::Login::password ||
          settings.login == config::Login::jwt);
}

bool Admission::is_crowded(ListenerIndex listener) const {
  return (handshake_queue_.is_crowded(context_.now.run) || login_queue_.is_crowded(context_.now.run)) &&
         is_costly(listener);
}

bool Admission::is_source_over_share(ListenerIndex listener, const Endpoint& remote) {
  const SourcePrefix source = source_prefix_of(remote.address);
  const bool has = (handshake_queue_.has_share_of(source, context_.now.run) ||
                    login_queue_.has_share_of(source, context_.now.run)) &&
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

std::string Admission::why_no_slot(ListenerIndex listener) {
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
  if (unauthenticated_.size() >= context_.limits.pending_logins_max) {
    return fmt::format("too many pending logins: {} others have not logged in yet", unauthenticated_.size());
  }
  return memory_budget_.is_past(MemoryBudget::Watermark::closed) ? "memory is short" : "";
}

Connection* Admission::pick_eviction_victim(ListenerIndex listener, const Endpoint& remote) {
  const FairQueue::Entry* const victim =
      unauthenticated_.victim_for(source_prefix_of(remote.address), context_.now.run - login_eviction_grace);
  Connection* const connection = victim != nullptr ? context_.connections.find(victim->connection) : nullptr;
  const bool listener_is_full =
      context_.shared.listener_connections[listener].used() >= context_.config.listeners[listener].connections_max;
  return connection != nullptr && (!listener_is_full || connection->listener == listener) ? connection : nullptr;
}

bool Admission::limits_addresses(ListenerIndex listener) const {
  return context_.shared.address_connections.is_on() && !context_.is_bridge_listener(listener) &&
         context_.config.listeners[listener].path.empty();
}

std::uint64_t Admission::hash_of(const Endpoint& remote) const {
  const SourcePrefix source = source_prefix_of(remote.address);
  return context_.shared.hash({reinterpret_cast<const char*>(&source), sizeof(source)});
}

std::string Admission::address_limit_text() const {
  return fmt::format("its address has reached the limit of {} connections", context_.limits.address_connections_max);
}

bool Admission::count_address(Connection& connection) {
  if (!limits_addresses(connection.listener)) {
    return true;
  }
  AddressCounts& counts = context_.shared.address_connections;
  const std::uint64_t hash = hash_of(connection.remote);
  if (counts.add(hash) && counts.of(hash) <= context_.limits.address_connections_max) {
    return true;
  }
  connection_handler_.close_silently(connection, address_limit_text());
  return false;
}

void Admission::uncount_address(const Connection& connection) {
  if (limits_addresses(connection.listener) && !connection.awaits_proxy_header) {
    context_.shared.address_connections.remove(hash_of(connection.remote));
  }
}

bool Admission::admits(ListenerIndex listener, const Endpoint& remote) {
  const config::Listener& settings = context_.config.listeners[listener];
  if (!settings.allows(remote.address) && !settings.is_proxy(remote.address)) {
    refuse(remote, "it is not in the listener's allow_from");
    return false;
  }
  if (limits_addresses(listener) && !settings.is_proxy(remote.address) &&
      context_.shared.address_connections.of(hash_of(remote)) >= context_.limits.address_connections_max) {
    refuse(remote, address_limit_text());
    return false;
  }
  if (const std::string why = why_no_slot(listener);
      !why.empty() && pick_eviction_victim(listener, remote) == nullptr) {
    refuse(remote, why);
    return false;
  }
  return true;
}

bool Admission::reserve_slot(ListenerIndex listener, const Endpoint& remote) {
  if (!admits(listener, remote)) {
    return false;
  }
  const std::string why = why_no_slot(listener);
  if (Connection* const victim = why.empty() ? nullptr : pick_eviction_victim(listener, remote)) {
    connection_handler_.close_silently(*victim, "it had not logged in, and was evicted for a new connection: " + why);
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
  unauthenticated_.erase(connection.id);
  end_work(connection);
}

void Admission::end_work(const Connection& connection) {
  const std::size_t slots_before = handshakes_in_progress_.size();
  handshakes_in_progress_.erase(connection.id);
  handshake_queue_.erase(connection.id);
  login_queue_.erase(connection.id);
  if (handshakes_in_progress_.size() < slots_before) {
    retry_handshakes_at_ = {};
  }
}

void Admission::await_handshake(Connection& connection) {
  connection.awaits_handshake_turn = true;
  if (connection.tls == nullptr) {
    handshake_queue_.push(entry_of(connection));
    retry_handshakes_at_ = {};
  } else {
    handshakes_to_continue_.push_back(connection.id);
  }
}

void Admission::await_login(const Connection& connection) { login_queue_.push(entry_of(connection)); }

void Admission::advance() {
  if (!handshakes_to_continue_.empty() || !handshake_queue_.empty()) {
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
  skipped_last_turn_ = in_turn != 0 && !skipped_last_turn_;
  return skipped_last_turn_ ? 0 : std::min<std::uint64_t>(1 + in_turn / 16, 8);
}

void Admission::run_handshakes() {
  for (std::size_t steps = steps_for_turn(); steps > 0; --steps) {
    // Handshakes in progress come first, since half their work is done. One step in four is reserved for new ones.
    if ((handshakes_to_continue_.empty() || ++steps_ % 4 == 0) && start_handshake()) {
      continue;
    }
    Connection* const connection =
        handshakes_to_continue_.empty() ? nullptr : context_.connections.find(handshakes_to_continue_.pop_front());
    if (connection != nullptr && connection->phase == Phase::handshaking) {
      transport_.advance_handshake(*connection);
    }
  }
}

bool Admission::start_handshake() {
  constexpr int sources_tried_max = 16;
  if (handshake_queue_.empty() || context_.now.run < retry_handshakes_at_) {
    return false;
  }
  const std::size_t affordable = memory_budget_.share_bytes() / 8 / handshake_bytes;
  const std::size_t slots = memory_budget_.is_past(MemoryBudget::Watermark::starved)
                                ? 4
                                : std::min<std::size_t>(context_.limits.handshakes_max, affordable + 1);
  for (int tried = 0; tried < sources_tried_max; ++tried) {
    const FairQueue::Entry next = handshake_queue_.next(context_.now.run);
    if (handshakes_in_progress_.size() >= slots) {
      const FairQueue::Entry* const victim =
          handshakes_in_progress_.victim_for(next.source, context_.now.run - handshake_grace);
      if (victim == nullptr) {
        continue;
      }
      Connection& slow = *context_.connections.find(victim->connection);
      connection_handler_.close_silently(slow, "it had not finished its TLS handshake, and was evicted for a new one");
      transport_.destroy(slow);
    }
    Connection& connection = *context_.connections.find(next.connection);
    handshake_queue_.erase(connection.id);
    handshakes_in_progress_.push(entry_of(connection));
    transport_.advance_handshake(connection);
    return true;
  }
  retry_handshakes_at_ = context_.now.run + handshake_retry_delay;
  context_.warn(
      [&] { return fmt::format("new TLS handshakes wait: {} are unfinished", handshakes_in_progress_.size()); });
  return false;
}

bool Admission::has_login_work() const {
  return check_ != nullptr ? check_->is_done.load(std::memory_order_acquire)
                           : !login_queue_.empty() && context_.is_open();
}

void Admission::run_logins() {
  if (check_ != nullptr) {
    finish_check();
  }
  for (std::uint32_t spent = 0; spent < hash_rounds_per_turn && !login_queue_.empty() && check_ == nullptr;) {
    Connection& connection = *context_.connections.find(login_queue_.next(context_.now.run).connection);
    login_queue_.erase(connection.id);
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
    connection_handler_.close_with_reason(connection, no_memory_for_hash,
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
  connection->connect_info->verdict = std::make_unique<PasswordVerdict>(check->verdict);
  if (authenticator_.cost(*connection) != 0) {  // The account's hash changed during the check.
    await_login(*connection);
    return;
  }
  connection_handler_.log_in(*connection);
  flow_control_.resume(*connection);
}

RunTime Admission::next_deadline() const {
  if (!handshakes_to_continue_.empty() || has_login_work()) {
    return context_.now.run;
  }
  return handshake_queue_.empty() ? never : std::max(retry_handshakes_at_, context_.now.run);
}

}  // namespace ternmq::broker
