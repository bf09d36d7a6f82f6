#include "broker/pager.hpp"

#include <algorithm>

#include "broker/core.hpp"
#include "broker/stored_messages.hpp"

namespace ternmq::broker {
namespace {

constexpr std::size_t low_mark_messages = 512;
constexpr std::size_t low_mark_bytes = 256 * kib;
constexpr std::size_t evicted_bytes_min = 16 * kib;
constexpr auto retry_interval = std::chrono::seconds{1};

Spill::Amount amount_of(const record::Enqueue& entry) { return {1, Backlog::cost(entry.size), entry.payload_size}; }

// What storage says may be wrong, so nothing goes below zero, and no bytes outlast the last message.
void shrink(Backlog& backlog, Spill::Amount by) {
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

void Pager::grow(Recipient recipient, record::EntryId first, record::EntryId last, Spill::Amount amount) {
  Backlog& backlog = core_.pressure.backlog_of(recipient);
  if (backlog.spill == nullptr) {
    backlog.spill = std::make_unique<Spill>(Spill{.range = {Entries::owner_of(recipient), first - 1}});
  }
  Spill& spill = *backlog.spill;
  spill.range.last = last;
  spill.amount.count += amount.count;
  spill.amount.bytes += amount.bytes;
  spill.amount.payload_bytes += amount.payload_bytes;
  backlog.bytes += amount.bytes;
  backlog.payload_bytes += amount.payload_bytes;
}

void Pager::note_spilled(Recipient recipient, const record::Enqueue& entry) {
  grow(recipient, entry.entry, entry.entry, amount_of(entry));
}

void Pager::restore(Recipient recipient, const record::Backlog& stored) {
  grow(recipient, 1, core_.commons.stored.highest_id,
       {stored.count, stored.size + stored.count * Backlog::cost(0), stored.payload_size});
  core_.pressure.note_queued(recipient,
                             stored.first_expiry == 0 ? never : core_.journal.run_time_of(stored.first_expiry));
}

void Pager::evict(Session& session) {
  const Recipient recipient{.session = &session};
  Backlog& backlog = core_.pressure.backlog_of(recipient);
  if (backlog.bytes_in_memory() < evicted_bytes_min || session.queues->scans != nullptr) {
    return;
  }
  forget(recipient);  // The answer would be about the old range.
  record::EntryId first = 0;
  record::EntryId last = 0;
  Spill::Amount amount;
  while (!backlog.queue.empty()) {
    const Delivery delivery = backlog.pop();
    if (delivery.entry == 0) {
      core_.drops.record(DropReason::offline, recipient, delivery.message.view().topic);
      continue;
    }
    first = first != 0 ? first : delivery.entry;
    last = delivery.entry;
    amount = {amount.count + 1, amount.bytes + Backlog::cost(delivery.message.size()),
              amount.payload_bytes + delivery.message.view().payload.size()};
  }
  if (amount.count != 0) {
    grow(recipient, first, backlog.spill != nullptr ? backlog.spill->range.last : last, amount);
    backlog.spill->range.after = first - 1;
  }
  if (backlog.spill != nullptr && std::exchange(backlog.spill->token, 0) != 0) {
    purge(recipient);
  }
}

void Pager::refill(Recipient recipient) {
  const Backlog& backlog = core_.pressure.backlog_of(recipient);
  if (backlog.spill->token == 0 && backlog.queue.size() < low_mark_messages &&
      backlog.bytes - backlog.spill->amount.bytes < low_mark_bytes) {
    ask(recipient, false);
  }
}

void Pager::purge(Recipient recipient) {
  if (Spill* const spill = core_.pressure.backlog_of(recipient).spill.get()) {
    spill->wants_purge = spill->token != 0;
    if (spill->token == 0) {
      ask(recipient, true);
    }
  }
}

void Pager::forget(Recipient recipient) {
  if (const Spill* const spill = core_.pressure.backlog_of(recipient).spill.get()) {
    questions_.erase(spill->token);
  }
}

void Pager::ask(Recipient recipient, bool is_purge) {
  Spill& spill = *core_.pressure.backlog_of(recipient).spill;
  spill.token = is_purge ? core_.journal.ask(query::Expired{spill.range, core_.now.stored()})
                         : core_.journal.ask(query::Page{spill.range});
  questions_.emplace(spill.token, Question{recipient, spill.amount, is_purge});
}

void Pager::on_reply(const StoreReply& reply) {
  const auto found = questions_.find(reply.token);
  if (found == questions_.end()) {
    return;
  }
  const Question question = found->second;
  const Recipient recipient = question.recipient;
  const Bytes records = reply.records.bytes();
  if (reply.failed || !(question.is_purge ? take_expired(recipient, records) : take_page(question, records))) {
    found->second.has_failed = true;
    ask_again_at_ = std::min(ask_again_at_, core_.now.run + retry_interval);
    return;
  }
  questions_.erase(found);
  if (question.is_purge && reply.next != 0) {
    const RunTime next = core_.journal.run_time_of(reply.next);
    core_.pressure.backlog_of(recipient).spill->wants_purge |= next < core_.now.run && !records.empty();
    core_.pressure.note_queued(recipient, next);
  }
  go_on(recipient);
}

void Pager::go_on(Recipient recipient) {
  std::unique_ptr<Spill>& spill = core_.pressure.backlog_of(recipient).spill;
  spill->token = 0;
  if (spill->amount.count == 0) {
    spill.reset();
  } else if (spill->wants_purge) {
    purge(recipient);
  }
  if (recipient.session != nullptr) {
    core_.outbound.pump(*recipient.session);
  } else {
    core_.groups.dispatch(*recipient.group);
  }
}

void Pager::ask_again_if_due() {
  if (core_.now.run < ask_again_at_) {
    return;
  }
  std::erase_if(large_, [](const auto& it) { return it.second.is_last(); });
  ask_again_at_ = large_.empty() ? never : core_.now.run + retry_interval;
  for (auto next = questions_.begin(); next != questions_.end();) {
    if (const auto [token, question] = *next++; question.has_failed) {
      questions_.erase(token);
      core_.pressure.backlog_of(question.recipient).spill->wants_purge |= question.is_purge;
      go_on(question.recipient);
    }
  }
}

bool Pager::take_page(const Question& question, Bytes records) {
  Backlog& backlog = core_.pressure.backlog_of(question.recipient);
  if (records.empty()) {  // The database came back from a backup that lacks them.
    core_.drops.record(DropReason::lost_in_storage, question.recipient, {}, question.covered.count);
    shrink(backlog, question.covered);
  }
  record::Pieces pieces;
  MessageRef message;
  while (const auto raw = record::take(records)) {
    if (const auto piece = raw->as<record::Piece>(); piece && pieces.add(*piece)) {
      continue;
    }
    if (const auto body = raw->as<record::Body>()) {
      const auto view = view_of(body->content, pieces, core_.journal, core_.now.run);
      message = view ? share(body->id, *view) : MessageRef{};
      continue;
    }
    const auto entry = raw->as<record::Entry>();
    auto delivery = entry ? delivery_of(*entry) : std::nullopt;
    const query::Range& range = backlog.spill->range;
    if (!delivery || delivery->entry <= range.after || delivery->entry > range.last) {
      return false;
    }
    delivery->message = std::exchange(message, {});
    take_entry(question.recipient, entry->queued, std::move(*delivery));
  }
  return records.empty();
}

void Pager::take_entry(Recipient recipient, const record::Enqueue& queued, Delivery delivery) {
  Backlog& backlog = core_.pressure.backlog_of(recipient);
  backlog.spill->range.after = queued.entry;
  shrink(backlog, amount_of(queued));
  const std::string_view topic = delivery.message ? delivery.message.view().topic : "";
  // The rules, or the session's principal, may have changed since.
  if (!delivery.message ||
      (recipient.session != nullptr && !core_.access.may_receive(recipient.session->actor(), topic))) {
    core_.drops.record(delivery.message ? DropReason::receive_denied : DropReason::lost_in_storage, recipient, topic);
    core_.entries.note_withdrawn(recipient, delivery);
    core_.entries.finish(recipient, delivery);
    return;
  }
  const RunTime expires_at = delivery.message.facts().expires_at();
  delivery.packet_id = {};
  delivery.group_order = recipient.group != nullptr ? ++recipient.group->last_order : 0;
  backlog.push(std::move(delivery));
  core_.pressure.note_queued(recipient, expires_at);
}

bool Pager::take_expired(Recipient recipient, Bytes records) {
  Backlog& backlog = core_.pressure.backlog_of(recipient);
  while (const auto raw = record::take(records)) {
    const auto entry = raw->as<record::Entry>();
    if (!entry) {
      return false;
    }
    core_.journal.write(record::Finish{backlog.spill->range.owner, entry->queued.entry});
    core_.drops.record(DropReason::expired, recipient, {});
    shrink(backlog, amount_of(entry->queued));
  }
  return records.empty();
}

MessageRef Pager::share(record::MessageId id, const MessageView& message) {
  if (!message.is_large()) {
    return {message, &core_.pool};
  }
  std::erase_if(large_, [&](const auto& it) { return it.second.is_last() && it.first != id; });
  ask_again_at_ = std::min(ask_again_at_, core_.now.run + retry_interval);
  return large_.try_emplace(id, message, nullptr).first->second;
}

}  // namespace ternmq::broker
