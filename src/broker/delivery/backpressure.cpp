#include "broker/delivery/backpressure.hpp"

#include <algorithm>

#include "broker/core.hpp"

namespace ternmq::broker {
namespace {

constexpr std::uint64_t keeping_up_bytes = 64 * kib;

using enum Strain::Phase;
using mqtt::Qos;

// So a subscriber that trickles costs its publishers a tenth of their time at most.
constexpr int refill_slowness = 10;
// In `hold_bytes`. Readers of one flood drift apart, and only the quickest sets the pace.
constexpr std::uint64_t far_behind_marks = 64;
constexpr std::size_t held_publishers_max = 65'536;
constexpr auto review_interval = std::chrono::seconds{1};
// A purge walks the whole queue, so a long one is purged less often.
constexpr auto purge_interval_min = std::chrono::seconds{1};
constexpr auto purge_interval_per_message = std::chrono::microseconds{10};

// Without touching the session.
Strain* strain_if_any(Recipient recipient) {
  if (recipient.group != nullptr) {
    return recipient.group->backlog.strain.get();
  }
  return recipient.session->queues != nullptr ? recipient.session->queues->backlog.strain.get() : nullptr;
}

auto held_key_of(Publisher publisher) {
  return std::tuple(publisher.shard, publisher.connection.slot, publisher.connection.generation);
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

bool Pressure::is_full(Spill::Amount amount) const {
  const bool is_mosquitto = core_.config.dialect == config::Dialect::mosquitto;
  return amount.count >= core_.limits.queued_messages_max ||
         (is_mosquitto ? amount.payload_bytes : amount.bytes) >= core_.limits.queued_bytes_max;
}

// What can be on its way before a hold or a refusal takes effect. It is accepted, or the signal would be of no use.
std::uint64_t Pressure::overshoot_bytes() const {
  return 8 * mib + std::uint64_t{core_.commons.shard_count - 1} * 2 * batches_per_ring * batch_bytes;
}

Duration Pressure::budget() const { return std::chrono::milliseconds{core_.limits.hold_budget_ms}; }

bool Pressure::keeps_up(Recipient recipient) {
  const Strain* const strain = strain_if_any(recipient);
  return is_online(recipient) && (strain == nullptr || strain->phase == flowing);
}

void Pressure::note_held(Recipient recipient, Publisher publisher) {
  if (Strain* const strain = strain_if_any(recipient); strain != nullptr && strain->phase == holding) {
    strain->held.try_emplace(held_key_of(publisher));
  }
}

// QoS 1 and 2 find no room only in a session or a group that then ends.
std::optional<DropReason> Pressure::want_of_room(Recipient recipient, Qos qos, std::size_t message_bytes) {
  const Backlog& backlog = backlog_of(recipient);
  if (qos != Qos::at_most_once) {
    if (core_.shares.refuses_at_share(recipient) || core_.shares.has_memory_for(recipient, backlog, message_bytes)) {
      return std::nullopt;
    }
    recipient.group != nullptr ? core_.groups.overrun(*recipient.group) : core_.sessions.overrun(*recipient.session);
    return DropReason::session_ended;
  }
  const bool goes_to_disk = core_.entries.stores_qos0(recipient, true);
  const bool is_kept = goes_to_disk && core_.config.server.queue_qos0;
  if (backlog.phase() == shedding && !backlog.empty() && !is_kept) {
    return DropReason::slow_subscriber;
  }
  if (goes_to_disk && !core_.journal.takes_more()) {
    return DropReason::not_stored;
  }
  if (goes_to_disk ? !Refusals::is_announced(backlog)
                   : core_.shares.has_memory_for(recipient, backlog, message_bytes)) {
    return std::nullopt;
  }
  return is_online(recipient) ? DropReason::slow_subscriber : DropReason::queue_full;
}

bool Pressure::belongs_on_disk(Recipient recipient) {
  const Backlog& backlog = backlog_of(recipient);
  return !is_online(recipient) || backlog.bytes > 4 * std::uint64_t{core_.limits.hold_bytes} ||
         (backlog.bytes > keeping_up_bytes && core_.budget.is_past(Budget::Mark::tight));
}

void Pressure::fall_behind(Recipient recipient, Publication& publication) {
  Strain& strain = strain_of(recipient);
  const std::uint64_t mark = core_.limits.hold_bytes;
  if (strain.phase == flowing) {
    enter(strain, holding);
  }
  if (strain.phase == holding && backlog_of(recipient).bytes > far_behind_marks * mark + overshoot_bytes()) {
    enter(strain, shedding);
  }
  // Holding a client for its own queue would keep it from reading.
  if (strain.phase != holding || !publication.publisher.connection ||
      (recipient.session != nullptr && recipient.session == publication.session)) {
    return;
  }
  if (strain.held.size() >= held_publishers_max) {
    end_holds(strain);
  }
  strain.added_bytes += Backlog::cost(publication.message.size());
  if (std::uint64_t& next_request = strain.held[held_key_of(publication.publisher)];
      strain.added_bytes >= next_request) {
    next_request = strain.added_bytes + mark / 4;
    publication.wants_hold = true;
  }
}

bool Pressure::exceeds_quota(const Backlog& backlog, Qos qos) const {
  if (!is_full(backlog.amount()) ||
      (backlog.phase() == holding && backlog.bytes < core_.limits.hold_bytes + overshoot_bytes())) {
    return false;
  }
  return core_.limits.when_full == config::WhenFull::drop || qos == Qos::at_most_once ||
         !Refusals::is_announced(backlog) || backlog.bytes >= backlog.strain->full_at_bytes + overshoot_bytes();
}

bool Pressure::admits(Recipient recipient, Publication& publication, Qos qos) {
  const Backlog& backlog = backlog_of(recipient);
  const std::size_t size = publication.message.size();
  const auto drop = [&](DropReason reason) {
    core_.drops.record(reason, recipient, publication.message.topic);
    return false;
  };
  if (recipient.session != nullptr && recipient.session->queues->is_overrun) [[unlikely]] {
    return drop(DropReason::session_ended);
  }
  if (!is_online(recipient)) {
    if (qos == Qos::at_most_once && !core_.config.server.queue_qos0) {
      return drop(DropReason::offline);
    }
  } else if (backlog.phase() != flowing || reaches_mark(backlog.size() + 1, backlog.bytes + Backlog::cost(size), 1)) {
    fall_behind(recipient, publication);
  }
  if (exceeds_quota(backlog, qos)) {
    return drop(qos == Qos::at_most_once && backlog.phase() == shedding ? DropReason::slow_subscriber
                                                                        : DropReason::queue_full);
  }
  const auto reason = want_of_room(recipient, qos, size);
  return !reason || drop(*reason);
}

void Pressure::note_queued(Recipient recipient, RunTime expires_at) {
  if (expires_at != never) {
    Strain& strain = strain_of(recipient);
    if (const RunTime due = std::max(expires_at + Duration{1}, strain.purge_not_before); due < strain.purge_at) {
      strain.purge_at = due;
      set_timer(strain);
    }
  }
  review_share(recipient);
}

void Pressure::review_share(Recipient recipient) {
  Backlog& backlog = backlog_of(recipient);
  const Shares::Level level = core_.shares.update(recipient, backlog);
  const bool refuses =
      level.is_full || (core_.limits.when_full == config::WhenFull::refuse && is_full(backlog.amount()));
  if (Session* const session = recipient.session; session != nullptr && session->is_durable) {
    const bool drops_all =
        core_.limits.when_full == config::WhenFull::drop && !is_online(recipient) && is_full(backlog.amount());
    if (drops_all != session->drops_all) {
      core_.router.set_drops_all(*session, drops_all);
    }
  }
  const Strain* const old = backlog.strain.get();
  if (!refuses && !QueueWarnings::is_high(level) && (old == nullptr || (old->full_at_bytes | old->warning) == 0)) {
    return;
  }
  Strain& strain = strain_of(recipient);
  core_.refusals.announce(strain, refuses);
  core_.queue_warnings.update(strain, level);
  const bool is_watched = level.is_full || strain.warning != 0;
  strain.review_at = is_watched ? std::min(strain.review_at, core_.now.run + review_interval) : never;
  set_timer(strain);
}

void Pressure::relax(Recipient recipient) {
  const Backlog& backlog = backlog_of(recipient);
  if (backlog.phase() != flowing) {
    Strain& strain = *backlog.strain;
    const bool has_caught_up = !reaches_mark(backlog.size(), backlog.bytes, 2);
    if (strain.phase == holding && (has_caught_up || reaches_mark(strain.taken_messages, strain.taken_bytes, 2))) {
      note_progress(strain);
    }
    if (has_caught_up || !is_online(recipient)) {
      enter(strain, flowing);
    }
  }
  review_share(recipient);
}

void Pressure::forget(Recipient recipient) {
  Backlog& backlog = backlog_of(recipient);
  core_.pager.forget(recipient);
  core_.shares.forget(backlog);
  if (const std::unique_ptr<Strain> strain = std::move(backlog.strain)) {
    end_holds(*strain);
    core_.refusals.announce(*strain, false);
    core_.queue_warnings.update(*strain, {});
  }
}

void Pressure::on_timer(Strain& strain) {
  strain.review_at = never;
  if (strain.purge_at <= core_.now.run) {
    purge_expired(strain);
  }
  enter(strain, strain.phase);
  relax(strain.recipient);
  if (strain.phase == flowing && strain.spent == Duration::zero() && strain.purge_at == never &&
      strain.full_at_bytes == 0 && strain.warning == 0) {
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
  if (strain.phase == flowing) {
    strain.spent_before = strain.spent;
    strain.taken_messages = strain.taken_bytes = 0;
  }
  strain.phase = phase == holding && strain.spent >= budget() ? shedding : phase;
  if (strain.phase != holding) {
    end_holds(strain);
  }
  set_timer(strain);
}

// Taking half of the mark within the budget costs none of it, so whoever reads as fast as it can is never shed.
void Pressure::note_progress(Strain& strain) {
  strain.taken_messages = strain.taken_bytes = 0;
  strain.spent = strain.spent_before;
  strain.at = core_.now.run;
  set_timer(strain);
}

void Pressure::end_holds(Strain& strain) {
  for (const auto& [publisher, next_request] : std::exchange(strain.held, {})) {
    const auto [shard, slot, generation] = publisher;
    core_.holds.end({shard, {slot, generation}});
  }
}

void Pressure::set_timer(Strain& strain) {
  RunTime due = std::min(strain.purge_at, strain.review_at);
  if (strain.phase == holding) {
    due = std::min(due, strain.at + (budget() - strain.spent));
  } else if (strain.phase == flowing &&
             (strain.spent > Duration::zero() || (due == never && strain.full_at_bytes == 0))) {
    due = std::min(due, strain.at + strain.spent * refill_slowness);
  }
  core_.strain_timers.set(strain, due);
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
