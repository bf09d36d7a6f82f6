#include "broker/pressure.hpp"

#include <algorithm>

#include "broker/core.hpp"

namespace ternmq::broker {
namespace {

constexpr std::uint64_t keeping_up_bytes = 64 * kib;

using enum Strain::Phase;
using mqtt::Qos;

// So a subscriber that never catches up costs its publishers a tenth of their time at most.
constexpr int refill_slowness = 10;
// A purge walks the whole queue, so a long one is purged less often.
constexpr auto purge_interval_min = std::chrono::seconds{1};
constexpr auto purge_interval_per_message = std::chrono::microseconds{10};

bool is_online(Recipient recipient) {
  return recipient.session != nullptr ? recipient.session->connection != nullptr : recipient.group->is_online();
}

// Those through which QoS 1 and 2 messages reach the queue.
std::vector<std::string> filters_of(Recipient recipient) {
  if (recipient.group != nullptr) {
    return {TopicTree<Interest>::filter_of(*recipient.group->node)};
  }
  std::vector<std::string> filters;
  for (const Subscription& subscription : recipient.session->subscriptions) {
    if (subscription.subscriber().options.qos != Qos::at_most_once) {
      filters.push_back(TopicTree<Interest>::filter_of(*subscription.node));
    }
  }
  return filters;
}

}  // namespace

Backlog& Pressure::backlog_of(Recipient recipient) {
  return recipient.session != nullptr ? core_.sessions.touch(*recipient.session).backlog : recipient.group->backlog;
}

// A small quota lowers the mark, so that publishers are held before anything is dropped.
bool Pressure::reaches_mark(std::uint64_t messages, std::uint64_t bytes, unsigned divisor) const {
  const config::Limits& limits = core_.limits;
  return messages * divisor * 2 > limits.queued_messages_max ||
         bytes * divisor > std::min<std::uint64_t>(limits.hold_bytes, limits.queued_bytes_max / 2);
}

bool Pressure::is_light(const Backlog& backlog) const { return !reaches_mark(backlog.size(), backlog.bytes, 8); }

bool Pressure::is_full(const Backlog& backlog) const {
  const bool is_mosquitto = core_.config.dialect == config::Dialect::mosquitto;
  return backlog.size() >= core_.limits.queued_messages_max ||
         (is_mosquitto ? backlog.payload_bytes : backlog.bytes) >= core_.limits.queued_bytes_max;
}

// What can be on its way before a hold or a refusal takes effect. It is accepted, or the signal would be of no use.
std::uint64_t Pressure::overshoot_bytes() const {
  return 8 * mib + std::uint64_t{core_.commons.shard_count - 1} * 2 * batches_per_ring * batch_bytes;
}

Duration Pressure::budget() const { return std::chrono::milliseconds{core_.limits.hold_budget_ms}; }

std::optional<DropReason> Pressure::want_of_room(Recipient recipient, Qos qos, std::size_t message_bytes) {
  const Backlog& backlog = backlog_of(recipient);
  if (Entries::owner_of(recipient) != 0 && (qos != Qos::at_most_once || backlog.spill != nullptr)) {
    // What was acknowledged is on disk already.
    return qos != Qos::at_most_once || core_.journal.takes_more() ? std::nullopt
                                                                  : std::optional{DropReason::not_stored};
  }
  // A subscriber that keeps up frees its messages at once.
  const bool stays = !is_online(recipient) || backlog.bytes > keeping_up_bytes;
  const bool fits = stays ? core_.budget.allows(backlog.bytes_in_memory() + message_bytes)
                          : !core_.budget.is_past(Budget::Mark::closed);
  return fits ? std::nullopt : std::optional{DropReason::memory_short};
}

bool Pressure::belongs_on_disk(Recipient recipient) {
  const Backlog& backlog = backlog_of(recipient);
  return !is_online(recipient) || backlog.bytes > 4 * std::uint64_t{core_.limits.hold_bytes} ||
         (backlog.bytes > keeping_up_bytes && core_.budget.is_past(Budget::Mark::tight));
}

bool Pressure::admits(Recipient recipient, const Publication& publication, Qos qos) {
  const Backlog& backlog = backlog_of(recipient);
  const auto drop = [&](DropReason reason) {
    core_.drops.record(reason, recipient, publication.message.topic);
    return false;
  };
  const bool is_offline = !is_online(recipient);
  if (is_offline && qos == Qos::at_most_once && !core_.config.server.queue_qos0) {
    return drop(DropReason::offline);
  }
  if (const auto reason = want_of_room(recipient, qos, publication.message.size())) {
    return drop(*reason);
  }
  if (!is_offline && ((backlog.strain != nullptr && backlog.strain->phase != flowing) ||
                      reaches_mark(backlog.size() + 1, backlog.bytes + Backlog::cost(publication.message.size()), 1))) {
    Strain& strain = strain_of(recipient);
    if (strain.phase == flowing) {
      enter(strain, holding);
    }
    // Holding a client for its own queue would keep it from reading.
    if (strain.phase == holding && (recipient.session == nullptr || recipient.session != publication.session)) {
      hold(strain, publication.publisher);
    }
    if (backlog.empty() || (strain.phase == holding && backlog.bytes < core_.limits.hold_bytes + overshoot_bytes())) {
      return true;
    }
    if (qos == Qos::at_most_once && strain.phase == shedding) {
      return drop(DropReason::slow_subscriber);
    }
  }
  if (!is_full(backlog)) {
    return true;
  }
  const bool crossed_refusal = core_.limits.when_full == config::WhenFull::refuse && qos != Qos::at_most_once &&
                               backlog.strain != nullptr &&
                               backlog.bytes < backlog.strain->full_at_bytes + overshoot_bytes();
  return crossed_refusal || drop(DropReason::queue_full);
}

void Pressure::note_queued(Recipient recipient, RunTime expires_at) {
  if (expires_at != never) {
    Strain& strain = strain_of(recipient);
    if (const RunTime due = std::max(expires_at + Duration{1}, strain.purge_not_before); due < strain.purge_at) {
      strain.purge_at = due;
      set_timer(strain);
    }
  }
  if (core_.limits.when_full == config::WhenFull::refuse && is_full(backlog_of(recipient))) {
    announce_fullness(strain_of(recipient), true);
  }
}

void Pressure::relax(Recipient recipient) {
  const Backlog& backlog = backlog_of(recipient);
  Strain* const strain = backlog.strain.get();
  if (strain == nullptr) {
    return;
  }
  if (strain->phase != flowing && (!is_online(recipient) || !reaches_mark(backlog.size(), backlog.bytes, 2))) {
    enter(*strain, flowing);
  }
  if (strain->full_at_bytes != 0 && !is_full(backlog)) {
    announce_fullness(*strain, false);
    set_timer(*strain);
  }
}

void Pressure::forget(Recipient recipient) {
  core_.pager.forget(recipient);
  if (const std::unique_ptr<Strain> strain = std::move(backlog_of(recipient).strain)) {
    enter(*strain, flowing);
    announce_fullness(*strain, false);
  }
}

void Pressure::on_timer(Strain& strain) {
  if (strain.purge_at <= core_.now.run) {
    purge_expired(strain);
  }
  enter(strain, strain.phase);
  relax(strain.recipient);
  if (strain.phase == flowing && strain.spent == Duration::zero() && strain.purge_at == never &&
      strain.full_at_bytes == 0) {
    backlog_of(strain.recipient).strain.reset();
  }
}

Strain& Pressure::strain_of(Recipient recipient) {
  std::unique_ptr<Strain>& strain = backlog_of(recipient).strain;
  if (strain == nullptr) {
    strain = std::make_unique<Strain>();
    strain->recipient = recipient;
    strain->at = core_.now.run;
    strain->purge_not_before = core_.now.run + purge_interval_min;
  }
  return *strain;
}

// Settles the budget for the phase that ends. Holding without budget is shedding.
void Pressure::enter(Strain& strain, Strain::Phase phase) {
  const Duration elapsed = core_.now.run - strain.at - core_.stalls.lost_since(strain.at);
  strain.at = core_.now.run;
  if (strain.phase == holding) {
    strain.spent = std::min(strain.spent + elapsed, budget());
  } else if (strain.phase == flowing) {
    strain.spent -= std::min(strain.spent, elapsed / refill_slowness);
  }
  strain.phase = phase == holding && strain.spent >= budget() ? shedding : phase;
  if (strain.phase != holding) {
    for (const auto& [shard, slot, generation] : std::exchange(strain.held, {})) {
      tell_publisher({shard, {slot, generation}}, false);
    }
  }
  set_timer(strain);
}

void Pressure::set_timer(Strain& strain) {
  RunTime due = strain.purge_at;
  if (strain.phase == holding) {
    due = std::min(due, strain.at + (budget() - strain.spent));
  } else if (strain.phase == flowing &&
             (strain.spent > Duration::zero() || (due == never && strain.full_at_bytes == 0))) {
    due = std::min(due, strain.at + strain.spent * refill_slowness);
  }
  core_.strain_timers.set(strain, due);
}

void Pressure::hold(Strain& strain, const Publisher& publisher) {
  const ConnectionId connection = publisher.connection;
  if (connection && strain.held.emplace(publisher.shard, connection.slot, connection.generation).second) {
    tell_publisher(publisher, true);
  }
}

void Pressure::tell_publisher(const Publisher& publisher, bool is_held) {
  const letter::Hold hold{publisher.connection, is_held};
  if (publisher.shard == core_.self) {  // At once, or the rest of its batch would get through.
    core_.inbound.on_letter(core_.self, hold);
  } else {
    core_.post.send(publisher.shard, hold, Lane::control);
  }
}

void Pressure::announce_fullness(Strain& strain, bool is_full) {
  if (is_full == (strain.full_at_bytes != 0)) {
    return;
  }
  strain.full_at_bytes = is_full ? backlog_of(strain.recipient).bytes : 0;
  announce_filters(strain);
}

void Pressure::note_changed_filters(Session& session) {
  if (Strain* const strain = backlog_of({.session = &session}).strain.get();
      strain != nullptr && strain->full_at_bytes != 0) {
    announce_filters(*strain);
  }
}

// The new list comes before the old one is withdrawn, so a filter in both is never open in between.
void Pressure::announce_filters(Strain& strain) {
  const auto announce = [&](const std::vector<std::string>& filters, bool is_full) {
    for (const std::string& filter : filters) {
      const letter::FullnessChanged change{filter, is_full};
      core_.router.on_letter(core_.self, change);
      core_.others.for_each([&](ShardIndex shard) { core_.post.send(shard, change, Lane::control); });
    }
  };
  const std::vector<std::string> old =
      std::exchange(strain.filters_announced_full,
                    strain.full_at_bytes != 0 ? filters_of(strain.recipient) : std::vector<std::string>{});
  announce(strain.filters_announced_full, true);
  announce(old, false);
}

void Pressure::purge_expired(Strain& strain) {
  RunTime next = never;
  backlog_of(strain.recipient).remove_if([&](Delivery& delivery) {
    const MessageFacts& facts = delivery.message.facts();
    if (!facts.has_expired(core_.now.run)) {
      next = std::min(next, facts.expires_at());
      return false;
    }
    core_.drops.record(DropReason::expired, strain.recipient, delivery.message.view().topic);
    core_.entries.finish(strain.recipient, delivery);
    return true;
  });
  core_.pager.purge(strain.recipient);
  const auto left = static_cast<std::int64_t>(backlog_of(strain.recipient).size());
  strain.purge_not_before = core_.now.run + purge_interval_min + left * purge_interval_per_message;
  strain.purge_at = next == never ? never : std::max(next + Duration{1}, strain.purge_not_before);
  if (strain.recipient.session != nullptr) {  // What expired may have blocked what stood behind it.
    core_.outbound.pump(*strain.recipient.session);
  }
}

}  // namespace ternmq::broker
