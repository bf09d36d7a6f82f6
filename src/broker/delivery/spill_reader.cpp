#include "broker/delivery/spill_reader.hpp"

#include <algorithm>

#include "broker/auth/authorizer.hpp"
#include "broker/delivery/backpressure.hpp"
#include "broker/delivery/compact_queues.hpp"
#include "broker/delivery/outbound.hpp"
#include "broker/delivery/queue_journal.hpp"
#include "broker/delivery/shared_groups.hpp"
#include "broker/limits/drop_reporter.hpp"
#include "broker/state/journal_writer.hpp"
#include "broker/state/session_table.hpp"
#include "broker/state/shard_context.hpp"
#include "broker/store/record_decoder.hpp"

namespace ternmq::broker {
namespace {

constexpr std::size_t low_mark_messages = 512;
constexpr std::size_t low_mark_bytes = 256 * kib;
constexpr std::size_t evicted_bytes_min = 16 * kib;
constexpr std::size_t short_queue_bytes_max = 16 * kib;
constexpr auto retry_interval = std::chrono::seconds{1};

Spill::Amount amount_of(const record::Enqueue& entry) {
  return {1, DeliveryQueue::cost(entry.size), entry.payload_size};
}

Spill::Amount amount_of(const MessageRef& message) {
  return {1, DeliveryQueue::cost(message.size()), message.view().payload.size()};
}

// Sizes from storage may be wrong, so no total goes below zero, and the bytes reach zero with the last message.
void shrink(DeliveryQueue& backlog, Spill::Amount by) {
  Spill::Amount& amount = backlog.spill->amount;
  amount.count -= std::min(amount.count, by.count);
  by.bytes = amount.count == 0 ? amount.bytes : std::min(amount.bytes, by.bytes);
  by.payload_bytes = amount.count == 0 ? amount.payload_bytes : std::min(amount.payload_bytes, by.payload_bytes);
  amount.bytes -= by.bytes;
  amount.payload_bytes -= by.payload_bytes;
  backlog.bytes -= by.bytes;
  backlog.payload_bytes -= by.payload_bytes;
}

}  // namespace

void SpillReader::grow(Recipient recipient, record::EntryId first, record::EntryId last, Spill::Amount amount) {
  DeliveryQueue& backlog = backpressure_.backlog_of(recipient);
  if (backlog.spill == nullptr) {
    backlog.spill = std::make_unique<Spill>(Spill{.range = {QueueJournal::owner_of(recipient), first - 1}});
  }
  backlog.spill->grow(first, last, amount, journal_.next_batch_seq());
  backlog.bytes += amount.bytes;
  backlog.payload_bytes += amount.payload_bytes;
}

void SpillReader::note_spilled(Recipient recipient, const record::Enqueue& entry) {
  grow(recipient, entry.entry, entry.entry, amount_of(entry));
}

void SpillReader::restore(Recipient recipient, const record::Backlog& stored) {
  const Spill::Amount amount{stored.count, stored.size + stored.count * DeliveryQueue::cost(0), stored.payload_size};
  if (Session* const session = recipient.session;
      session != nullptr && stored.first_expiry == 0 && compact_queues_.make_room(*session, amount)) {
    session->compact_queue->grow(1, context_.shared.stored.highest_id, amount, 0);
    return;
  }
  grow(recipient, 1, context_.shared.stored.highest_id, amount);
  backpressure_.backlog_of(recipient).spill->changed_in = 0;
  backpressure_.note_queued(recipient, stored.first_expiry == 0 ? never : journal_.run_time_of(stored.first_expiry));
}

void SpillReader::evict(Session& session) {
  const Queues& queues = session_table_.queues_of(session);
  if (queues.backlog.bytes_in_memory() >= evicted_bytes_min && queues.scans == nullptr) {
    spill_all(session);
    if (cancel_read({.session = &session})) {
      purge({.session = &session});
    }
  }
}

void SpillReader::spill_all(Session& session) {
  const Recipient recipient{.session = &session};
  DeliveryQueue& backlog = backpressure_.backlog_of(recipient);
  while (!backlog.queue.empty()) {
    if (const Delivery delivery = backlog.pop(); delivery.entry != 0) {
      grow(recipient, delivery.entry, delivery.entry, amount_of(delivery.message));
    } else {
      drops_.record(DropReason::offline, recipient, delivery.message.view().topic);
    }
  }
}

bool SpillReader::cancel_read(Recipient recipient) {
  forget(recipient);
  Spill* const spill = backpressure_.backlog_of(recipient).spill.get();
  return spill != nullptr && std::exchange(spill->token, 0) != 0;
}

void SpillReader::set_aside(Session& session, Delivery delivery) {
  const Recipient recipient{.session = &session};
  Queues& queues = session_table_.queues_of(session);
  queue_journal_.note_refused(session, delivery);
  if (Spill* const spill = queues.backlog.spill.get(); spill != nullptr && delivery.entry > spill->range.after) {
    // A later page will have it anyway.
    grow(recipient, delivery.entry, delivery.entry, amount_of(delivery.message));
    spill->wants_purge |= cancel_read(recipient);
    return;
  }
  if (queues.set_aside == nullptr) {
    queues.set_aside = std::make_unique<SetAside>(&context_.pool);
  }
  SetAside& aside = *queues.set_aside;
  aside.first_expiry = std::min(aside.first_expiry, delivery.message.meta().expires_at());
  if (delivery.entry == 0) {
    aside.unstored.push(std::move(delivery));
  } else {
    aside.stored += amount_of(delivery.message);
    aside.first = std::min(aside.first, delivery.entry);
    aside.last = std::max(aside.last, delivery.entry);
  }
}

void SpillReader::take_back(Session& session) {
  const Recipient recipient{.session = &session};
  const std::unique_ptr<SetAside> aside = session.queues != nullptr ? std::move(session.queues->set_aside) : nullptr;
  if (aside == nullptr) {
    return;
  }
  DeliveryQueue& backlog = backpressure_.backlog_of(recipient);
  if (aside->stored.count != 0) {
    spill_all(session);
    grow(recipient, aside->first, aside->last, aside->stored);
    if (cancel_read(recipient)) {
      purge(recipient);
    }
  }
  // Restore the order of publishing: a message that was resent from the previous connection may have been refused
  // before older ones.
  std::multimap<RunTime, Delivery> waiting;
  for (DeliveryQueue* const source : {&aside->unstored, &backlog}) {
    while (!source->queue.empty()) {
      const RunTime published_at = source->queue.front().message.meta().published_at;
      waiting.emplace(published_at, source->pop());
    }
  }
  for (auto& [published_at, delivery] : waiting) {
    backlog.push(std::move(delivery));
  }
  backpressure_.note_queued(recipient, aside->first_expiry);
}

void SpillReader::refill(Recipient recipient) {
  const DeliveryQueue& backlog = backpressure_.backlog_of(recipient);
  if (backlog.spill->token == 0 && backlog.queue.size() < low_mark_messages &&
      backlog.bytes - backlog.spill->amount.bytes < low_mark_bytes) {
    ask(recipient, false);
  }
}

void SpillReader::purge(Recipient recipient) {
  if (Spill* const spill = backpressure_.backlog_of(recipient).spill.get()) {
    spill->wants_purge = spill->token != 0;
    if (spill->token == 0) {
      ask(recipient, true);
    }
  }
}

void SpillReader::forget(Recipient recipient) {
  if (const Spill* const spill = backpressure_.backlog_of(recipient).spill.get()) {
    pending_reads_.erase(spill->token);
  }
}

void SpillReader::ask(Recipient recipient, bool is_purge) {
  Spill& spill = *backpressure_.backlog_of(recipient).spill;
  const bool is_short = spill.amount.bytes <= short_queue_bytes_max;
  spill.token = is_purge ? journal_.ask(query::Expired{spill.range, context_.now.stored()}, spill.changed_in)
                         : journal_.ask(query::Page{spill.range, is_short}, spill.changed_in);
  pending_reads_.emplace(spill.token, PendingRead{recipient, spill.amount, is_purge});
}

void SpillReader::on_reply(const StoreReply& reply) {
  if (const auto found = pending_reads_.find(reply.token); found == pending_reads_.end()) {
    on_pieces(large_.message_of(reply), reply);
  } else if (found->second.is_purge || reply.failed || !waits_for_pieces(found->second, reply.records.bytes())) {
    on_answer(reply.token, reply);
  }
}

bool SpillReader::waits_for_pieces(PendingRead& pending_read, Bytes page) {
  record::Raw last_body;
  for (Bytes rest = page; const auto raw = record::take(rest);) {
    last_body = raw->kind == record::Kind::body ? *raw : last_body;
  }
  const auto body = last_body.as<record::Body>();
  if (!body || body->id == 0 || body->content.earlier_size <= query::Page::piece_bytes_max) {
    return false;
  }
  pending_read.last = large_.find(body->id);
  if (pending_read.last ||
      !large_.begin_reading(*body, backpressure_.backlog_of(pending_read.recipient).spill->changed_in)) {
    return false;
  }
  pending_read.awaits = body->id;
  pending_read.page.append(page);
  return true;
}

void SpillReader::on_pieces(record::MessageId id, const StoreReply& reply) {
  if (id == 0) {
    return;
  }
  std::vector<std::uint64_t> waiting;
  for (const auto& [token, pending_read] : pending_reads_) {
    if (pending_read.awaits == id) {
      waiting.push_back(token);
    }
  }
  if (waiting.empty() || reply.failed) {
    large_.end_reading(id);
  } else if (large_.continue_reading(id, reply.records.bytes())) {
    return;
  }
  const MessageRef message = large_.find(id);
  for (const std::uint64_t token : waiting) {
    if (const auto found = pending_reads_.find(token); found != pending_reads_.end()) {
      found->second.awaits = 0;
      found->second.last = message;
      on_answer(token, {.failed = reply.failed, .records = found->second.page.take()});
    }
  }
}

void SpillReader::on_answer(std::uint64_t token, const StoreReply& reply) {
  PendingRead& asked = pending_reads_.find(token)->second;
  const Recipient recipient = asked.recipient;
  const bool is_purge = asked.is_purge;
  const Bytes records = reply.records.bytes();
  if (reply.failed || !(is_purge ? take_expired(recipient, records) : take_page(asked, records))) {
    asked.has_failed = true;
    retry_at_ = std::min(retry_at_, context_.now.run + retry_interval);
    return;
  }
  pending_reads_.erase(token);
  if (is_purge && reply.next != 0) {
    const RunTime next = journal_.run_time_of(reply.next);
    backpressure_.backlog_of(recipient).spill->wants_purge |= next < context_.now.run && !records.empty();
    backpressure_.note_queued(recipient, next);
  }
  resume_delivery(recipient);
}

void SpillReader::resume_delivery(Recipient recipient) {
  std::unique_ptr<Spill>& spill = backpressure_.backlog_of(recipient).spill;
  spill->token = 0;
  if (spill->amount.count == 0) {
    spill.reset();
  } else if (spill->wants_purge) {
    purge(recipient);
  }
  if (recipient.session != nullptr) {
    outbound_.pump(*recipient.session);
  } else {
    groups_.dispatch(*recipient.group);
  }
}

void SpillReader::retry_if_due() {
  if (context_.now.run < retry_at_) {
    return;
  }
  large_.forget_unused();
  retry_at_ = large_.empty() ? never : context_.now.run + retry_interval;
  for (auto next = pending_reads_.begin(); next != pending_reads_.end();) {
    if (const auto at = next++; at->second.has_failed) {
      const PendingRead pending_read = std::move(pending_reads_.extract(at).mapped());
      backpressure_.backlog_of(pending_read.recipient).spill->wants_purge |= pending_read.is_purge;
      resume_delivery(pending_read.recipient);
    }
  }
}

bool SpillReader::take_page(const PendingRead& pending_read, Bytes records) {
  DeliveryQueue& backlog = backpressure_.backlog_of(pending_read.recipient);
  if (records.empty()) {  // The database was restored from a backup without these messages.
    drops_.record(DropReason::lost_in_storage, pending_read.recipient, {}, pending_read.covered.count);
    shrink(backlog, pending_read.covered);
  }
  record::Pieces pieces;
  MessageRef message;
  while (const auto raw = record::take(records)) {
    if (const auto piece = raw->as<record::Piece>(); piece && pieces.add(*piece)) {
      continue;
    }
    if (const auto body = raw->as<record::Body>()) {
      message = message_of(pending_read, *body, pieces);
      continue;
    }
    const auto entry = raw->as<record::Entry>();
    auto delivery = entry ? delivery_of(*entry) : std::nullopt;
    const query::Range& range = backlog.spill->range;
    if (!delivery || delivery->entry <= range.after || delivery->entry > range.last) {
      return false;
    }
    delivery->message = std::exchange(message, {});
    take_entry(pending_read.recipient, entry->queued, std::move(*delivery));
  }
  return records.empty();
}

void SpillReader::take_entry(Recipient recipient, const record::Enqueue& queued, Delivery delivery) {
  DeliveryQueue& backlog = backpressure_.backlog_of(recipient);
  backlog.spill->range.after = queued.entry;
  shrink(backlog, amount_of(queued));
  const std::string_view topic = delivery.message ? delivery.message.view().topic : "";
  // The rules, or the session's principal, may have changed since.
  if (!delivery.message ||
      (recipient.session != nullptr && !authorizer_.may_receive(recipient.session->actor(), topic))) {
    drops_.record(delivery.message ? DropReason::receive_denied : DropReason::lost_in_storage, recipient, topic);
    queue_journal_.note_withdrawn(recipient, delivery);
    queue_journal_.finish(recipient, delivery);
    return;
  }
  const RunTime expires_at = delivery.message.meta().expires_at();
  delivery.packet_id = {};
  delivery.group_order = recipient.group != nullptr ? ++recipient.group->last_order : 0;
  backlog.push(std::move(delivery));
  backpressure_.note_queued(recipient, expires_at);
}

bool SpillReader::take_expired(Recipient recipient, Bytes records) {
  DeliveryQueue& backlog = backpressure_.backlog_of(recipient);
  while (const auto raw = record::take(records)) {
    const auto entry = raw->as<record::Entry>();
    if (!entry) {
      return false;
    }
    journal_.write(record::Dequeue{backlog.spill->range.owner, entry->queued.entry});
    backlog.spill->changed_in = journal_.next_batch_seq();
    drops_.record(DropReason::expired, recipient, {});
    shrink(backlog, amount_of(entry->queued));
  }
  return records.empty();
}

// Null if the stored message is invalid.
MessageRef SpillReader::message_of(const PendingRead& pending_read, const record::Body& body, record::Pieces& pieces) {
  MessageRef message;
  if (body.content.earlier_size > query::Page::piece_bytes_max) {
    message = pending_read.last;
  } else if (const auto view = view_of(body.content, pieces, journal_, context_.now.run)) {
    message = view->is_large() ? large_.share(body.id, *view) : MessageRef(*view, &context_.pool);
  }
  if (!large_.empty()) {
    retry_at_ = std::min(retry_at_, context_.now.run + retry_interval);
  }
  return message;
}

}  // namespace ternmq::broker
