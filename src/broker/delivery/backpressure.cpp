#include "broker/delivery/backpressure.hpp"

#include <algorithm>

#include "broker/delivery/fanout.hpp"
#include "broker/delivery/holds.hpp"
#include "broker/delivery/outbound.hpp"
#include "broker/delivery/queue_journal.hpp"
#include "broker/delivery/queue_shares.hpp"
#include "broker/delivery/queue_warnings.hpp"
#include "broker/delivery/refusals.hpp"
#include "broker/delivery/shared_groups.hpp"
#include "broker/delivery/spill_reader.hpp"
#include "broker/limits/drop_reporter.hpp"
#include "broker/limits/memory_budget.hpp"
#include "broker/routing/router.hpp"
#include "broker/state/journal_writer.hpp"
#include "broker/state/session_table.hpp"
#include "broker/state/shard_context.hpp"

namespace ternmq::broker {
namespace {

constexpr std::uint64_t keeping_up_bytes = 64 * kib;

using enum BackpressureState::Phase;
using mqtt::Qos;

// The hold budget refills this many times slower than it is spent, so a very slow subscriber costs its publishers at
// most a tenth of their time.
constexpr int refill_slowness = 10;
// In multiples of `hold_bytes`. Subscribers of one fast stream drift apart, since only the quickest sets the pace.
constexpr std::uint64_t far_behind_marks = 64;
constexpr std::size_t held_publishers_max = 65'536;
constexpr auto review_interval = std::chrono::seconds{1};
// A purge walks the whole queue, so a long one is purged less often.
constexpr auto purge_interval_min = std::chrono::seconds{1};
constexpr auto purge_interval_per_message = std::chrono::microseconds{10};

// Unlike `backlog_of`, this does not create the session's queues.
BackpressureState* state_if_any(Recipient recipient) {
  if (recipient.group != nullptr) {
    return recipient.group->backlog.backpressure.get();
  }
  return recipient.session->queues != nullptr ? recipient.session->queues->backlog.backpressure.get() : nullptr;
}

auto held_key_of(Publisher publisher) {
  return std::tuple(publisher.shard, publisher.connection.slot, publisher.connection.generation);
}

}  // namespace

DeliveryQueue& Backpressure::backlog_of(Recipient recipient) {
  return recipient.session != nullptr ? session_table_.queues_of(*recipient.session).backlog : recipient.group->backlog;
}

// A small quota lowers the threshold, so that publishers are held before anything is dropped.
bool Backpressure::reaches_mark(std::uint64_t messages, std::uint64_t bytes, unsigned divisor) const {
  const config::Limits& limits = context_.limits;
  return messages * divisor * 2 > limits.queued_messages_max ||
         bytes * divisor > std::min<std::uint64_t>(limits.hold_bytes, limits.queued_bytes_max / 2);
}

bool Backpressure::is_light(const DeliveryQueue& backlog) const {
  return !reaches_mark(backlog.size(), backlog.bytes, 8);
}

bool Backpressure::is_full(Spill::Amount amount) const {
  const bool is_mosquitto = context_.config.dialect == config::Dialect::mosquitto;
  return amount.count >= context_.limits.queued_messages_max ||
         (is_mosquitto ? amount.payload_bytes : amount.bytes) >= context_.limits.queued_bytes_max;
}

// How much can be in transit before a hold or a refusal takes effect. It is accepted beyond the quota, or messages
// would be dropped despite the hold or the refusal.
std::uint64_t Backpressure::overshoot_bytes() const {
  return 8 * mib + std::uint64_t{context_.shared.shard_count - 1} * 2 * batches_per_ring * batch_bytes;
}

Duration Backpressure::budget() const { return std::chrono::milliseconds{context_.limits.hold_budget_ms}; }

bool Backpressure::keeps_up(Recipient recipient) {
  const BackpressureState* const backpressure = state_if_any(recipient);
  return is_online(recipient) && (backpressure == nullptr || backpressure->phase == flowing);
}

void Backpressure::note_held(Recipient recipient, Publisher publisher) {
  if (BackpressureState* const backpressure = state_if_any(recipient);
      backpressure != nullptr && backpressure->phase == holding) {
    backpressure->held.try_emplace(held_key_of(publisher));
  }
}

// Why there is no room for the message, if there is none. For QoS 1 and 2, that also ends the session, or the sessions
// of the group's members.
std::optional<DropReason> Backpressure::check_room(Recipient recipient, Qos qos, std::size_t message_bytes) {
  const DeliveryQueue& backlog = backlog_of(recipient);
  if (qos != Qos::at_most_once) {
    if (shares_.refuses_at_share(recipient) || shares_.has_memory_for(recipient, backlog, message_bytes)) {
      return std::nullopt;
    }
    if (recipient.group != nullptr) {
      groups_.overrun(*recipient.group);
    } else {
      session_table_.overrun(*recipient.session);
      shares_.forget(backlog_of(recipient));
    }
    return DropReason::session_ended;
  }
  const bool goes_to_disk = queue_journal_.stores_qos0(recipient, true);
  const bool is_kept = goes_to_disk && context_.config.server.queue_qos0;
  if (backlog.phase() == shedding && !backlog.empty() && !is_kept) {
    return DropReason::slow_subscriber;
  }
  if (goes_to_disk && !journal_.accepts_writes()) {
    return DropReason::not_stored;
  }
  if (goes_to_disk ? !Refusals::is_announced(backlog) : shares_.has_memory_for(recipient, backlog, message_bytes)) {
    return std::nullopt;
  }
  return is_online(recipient) ? DropReason::slow_subscriber : DropReason::queue_full;
}

bool Backpressure::belongs_on_disk(Recipient recipient) {
  const DeliveryQueue& backlog = backlog_of(recipient);
  return !is_online(recipient) || backlog.bytes > 4 * std::uint64_t{context_.limits.hold_bytes} ||
         (backlog.bytes > keeping_up_bytes && memory_budget_.is_past(MemoryBudget::Watermark::tight));
}

void Backpressure::fall_behind(Recipient recipient, Publication& publication) {
  BackpressureState& backpressure = state_of(recipient);
  const std::uint64_t mark = context_.limits.hold_bytes;
  if (backpressure.phase == flowing) {
    enter(backpressure, holding);
  }
  if (backpressure.phase == holding && backlog_of(recipient).bytes > far_behind_marks * mark + overshoot_bytes()) {
    enter(backpressure, shedding);
  }
  // Holding a client for its own queue would keep it from reading.
  if (backpressure.phase != holding || !publication.publisher.connection ||
      (recipient.session != nullptr && recipient.session == publication.session)) {
    return;
  }
  if (backpressure.held.size() >= held_publishers_max) {
    end_holds(backpressure);
  }
  backpressure.added_bytes += DeliveryQueue::cost(publication.message.size());
  if (std::uint64_t& next_request = backpressure.held[held_key_of(publication.publisher)];
      backpressure.added_bytes >= next_request) {
    next_request = backpressure.added_bytes + mark / 4;
    publication.wants_hold = true;
  }
}

bool Backpressure::exceeds_quota(const DeliveryQueue& backlog, Qos qos) const {
  if (!is_full(backlog.amount()) ||
      (backlog.phase() == holding && backlog.bytes < context_.limits.hold_bytes + overshoot_bytes())) {
    return false;
  }
  return context_.limits.when_full == config::WhenFull::drop || qos == Qos::at_most_once ||
         !Refusals::is_announced(backlog) || backlog.bytes >= backlog.backpressure->full_at_bytes + overshoot_bytes();
}

bool Backpressure::admits(Recipient recipient, Publication& publication, Qos qos) {
  const DeliveryQueue& backlog = backlog_of(recipient);
  const std::size_t size = publication.message.size();
  const auto drop = [&](DropReason reason) {
    drops_.record(reason, recipient, publication.message.topic);
    return false;
  };
  if (recipient.session != nullptr && recipient.session->queues->is_overrun) [[unlikely]] {
    return drop(DropReason::session_ended);
  }
  if (!is_online(recipient)) {
    const auto is_lazy_bridge = [&] {  // It connects only once messages wait.
      return recipient.session != nullptr &&
             context_.config.listeners[recipient.session->actor().listener].is_lazy_bridge;
    };
    if (qos == Qos::at_most_once && !context_.config.server.queue_qos0 && !is_lazy_bridge()) {
      return drop(DropReason::offline);
    }
  } else if (backlog.phase() != flowing ||
             reaches_mark(backlog.size() + 1, backlog.bytes + DeliveryQueue::cost(size), 1)) {
    fall_behind(recipient, publication);
  }
  if (exceeds_quota(backlog, qos)) {
    return drop(qos == Qos::at_most_once && backlog.phase() == shedding ? DropReason::slow_subscriber
                                                                        : DropReason::queue_full);
  }
  const auto reason = check_room(recipient, qos, size);
  return !reason || drop(*reason);
}

void Backpressure::note_queued(Recipient recipient, RunTime expires_at) {
  if (expires_at != never) {
    BackpressureState& backpressure = state_of(recipient);
    if (const RunTime due = std::max(expires_at + Duration{1}, backpressure.purge_not_before);
        due < backpressure.purge_at) {
      backpressure.purge_at = due;
      set_timer(backpressure);
    }
  }
  review_share(recipient);
}

void Backpressure::review_share(Recipient recipient) {
  DeliveryQueue& backlog = backlog_of(recipient);
  const QueueShares::Level level = shares_.update(recipient, backlog);
  const bool refuses =
      level.is_full || (context_.limits.when_full == config::WhenFull::refuse && is_full(backlog.amount()));
  if (Session* const session = recipient.session; session != nullptr && session->is_durable) {
    const bool drops_all =
        context_.limits.when_full == config::WhenFull::drop && !is_online(recipient) && is_full(backlog.amount());
    if (drops_all != session->drops_all) {
      router_.set_drops_all(*session, drops_all);
    }
  }
  const BackpressureState* const old = backlog.backpressure.get();
  if (!refuses && !QueueWarnings::is_high(level) && (old == nullptr || (old->full_at_bytes | old->warning) == 0)) {
    return;
  }
  BackpressureState& backpressure = state_of(recipient);
  refusals_.announce(backpressure, refuses);
  queue_warnings_.update(backpressure, level);
  const bool is_watched = level.is_full || backpressure.warning != 0;
  backpressure.review_at = is_watched ? std::min(backpressure.review_at, context_.now.run + review_interval) : never;
  set_timer(backpressure);
}

void Backpressure::relax(Recipient recipient) {
  const DeliveryQueue& backlog = backlog_of(recipient);
  if (backlog.phase() != flowing) {
    BackpressureState& backpressure = *backlog.backpressure;
    const bool has_caught_up = !reaches_mark(backlog.size(), backlog.bytes, 2);
    if (backpressure.phase == holding &&
        (has_caught_up || reaches_mark(backpressure.taken_messages, backpressure.taken_bytes, 2))) {
      note_progress(backpressure);
    }
    if (has_caught_up || !is_online(recipient)) {
      enter(backpressure, flowing);
    }
  }
  review_share(recipient);
}

void Backpressure::forget(Recipient recipient) {
  DeliveryQueue& backlog = backlog_of(recipient);
  spill_reader_.forget(recipient);
  shares_.forget(backlog);
  if (const std::unique_ptr<BackpressureState> backpressure = std::move(backlog.backpressure)) {
    end_holds(*backpressure);
    refusals_.announce(*backpressure, false);
    queue_warnings_.update(*backpressure, {});
  }
}

void Backpressure::on_timer(BackpressureState& backpressure) {
  backpressure.review_at = never;
  if (backpressure.purge_at <= context_.now.run) {
    purge_expired(backpressure);
  }
  enter(backpressure, backpressure.phase);
  relax(backpressure.recipient);
  if (backpressure.phase == flowing && backpressure.spent == Duration::zero() && backpressure.purge_at == never &&
      backpressure.full_at_bytes == 0 && backpressure.warning == 0) {
    backlog_of(backpressure.recipient).backpressure.reset();
  }
}

BackpressureState& Backpressure::state_of(Recipient recipient) {
  std::unique_ptr<BackpressureState>& backpressure = backlog_of(recipient).backpressure;
  if (backpressure == nullptr) {
    backpressure = std::make_unique<BackpressureState>();
    backpressure->recipient = recipient;
    backpressure->at = context_.now.run;
    backpressure->purge_not_before = context_.now.run + purge_interval_min;
  }
  return *backpressure;
}

// Updates the hold budget for the phase that ends. With no budget left, `holding` becomes `shedding`.
void Backpressure::enter(BackpressureState& backpressure, BackpressureState::Phase phase) {
  const Duration elapsed = context_.now.run - backpressure.at - context_.stalls.lost_since(backpressure.at);
  backpressure.at = context_.now.run;
  if (backpressure.phase == holding) {
    backpressure.spent = std::min(backpressure.spent + elapsed, budget());
  } else if (backpressure.phase == flowing) {
    backpressure.spent -= std::min(backpressure.spent, elapsed / refill_slowness);
  }
  if (backpressure.phase == flowing) {
    backpressure.spent_before = backpressure.spent;
    backpressure.taken_messages = backpressure.taken_bytes = 0;
  }
  backpressure.phase = phase == holding && backpressure.spent >= budget() ? shedding : phase;
  if (backpressure.phase != holding) {
    end_holds(backpressure);
  }
  set_timer(backpressure);
}

// Refunds the budget once the recipient has read half the threshold's worth in time, so a client that reads steadily is
// never shed.
void Backpressure::note_progress(BackpressureState& backpressure) {
  backpressure.taken_messages = backpressure.taken_bytes = 0;
  backpressure.spent = backpressure.spent_before;
  backpressure.at = context_.now.run;
  set_timer(backpressure);
}

void Backpressure::end_holds(BackpressureState& backpressure) {
  for (const auto& [publisher, next_request] : std::exchange(backpressure.held, {})) {
    const auto [shard, slot, generation] = publisher;
    holds_.end({shard, {slot, generation}});
  }
}

void Backpressure::set_timer(BackpressureState& backpressure) {
  RunTime due = std::min(backpressure.purge_at, backpressure.review_at);
  if (backpressure.phase == holding) {
    due = std::min(due, backpressure.at + (budget() - backpressure.spent));
  } else if (backpressure.phase == flowing &&
             (backpressure.spent > Duration::zero() || (due == never && backpressure.full_at_bytes == 0))) {
    due = std::min(due, backpressure.at + backpressure.spent * refill_slowness);
  }
  context_.backpressure_timers.set(backpressure, due);
}

void Backpressure::purge_expired(BackpressureState& backpressure) {
  RunTime next = never;
  backlog_of(backpressure.recipient).remove_if([&](Delivery& delivery) {
    const MessageMeta& meta = delivery.message.meta();
    if (!meta.has_expired(context_.now.run)) {
      next = std::min(next, meta.expires_at());
      return false;
    }
    drops_.record(DropReason::expired, backpressure.recipient, delivery.message.view().topic);
    queue_journal_.finish(backpressure.recipient, delivery);
    return true;
  });
  spill_reader_.purge(backpressure.recipient);
  const auto left = static_cast<std::int64_t>(backlog_of(backpressure.recipient).size());
  backpressure.purge_not_before = context_.now.run + purge_interval_min + left * purge_interval_per_message;
  backpressure.purge_at = next == never ? never : std::max(next + Duration{1}, backpressure.purge_not_before);
  if (backpressure.recipient.session != nullptr) {  // What expired may have blocked what stood behind it.
    outbound_.pump(*backpressure.recipient.session);
  }
}

}  // namespace ternmq::broker
