#include "broker/state/session_table.hpp"

#include "base/prefetch.hpp"
#include "broker/state/shard_context.hpp"

namespace ternmq::broker {

Session* SessionTable::find(std::string_view key) const {
  return by_key_.find(context_.shared.hash(key), [&](const Session& session) { return session.name.key() == key; });
}

Session& SessionTable::create(std::string_view key, const Principal& principal) {
  Session& session = sessions_.create(key, principal);
  by_key_.insert(context_.shared.hash(key), session);
  return session;
}

void SessionTable::rename(Session& session, std::string_view key) {
  by_key_.erase(context_.shared.hash(session.name.key()), session);
  session.name = {key, session.name.principal()};
  by_key_.insert(context_.shared.hash(key), session);
}

void SessionTable::destroy(Session& session) {
  count_queued(queues_of(session), 0, 0);
  by_key_.erase(context_.shared.hash(session.name.key()), session);
  sessions_.destroy(session.id);
}

void SessionTable::overrun(Session& session) {
  queues_of(session).is_overrun = true;
  context_.session_timers.set(session, context_.now.run);
}

void SessionTable::begin_use(Session& session) {
  if (session.queues == nullptr) {
    session.queues = make_pooled<Queues>(context_.pool);
    if (session.compact_queue != nullptr) {
      session.queues->expand(std::move(session.compact_queue));
    }
  }
  session.queues->is_used_in_turn = true;
  used_in_turn_.push_back(session.id);
}

void SessionTable::count_queued(Queues& queues, std::uint64_t messages, std::uint64_t bytes) {
  context_.counters.queued_messages += messages - std::exchange(queues.counted_messages, messages);
  context_.counters.queued_bytes += bytes - std::exchange(queues.counted_bytes, bytes);
}

void SessionTable::free_empty_queues(const std::function<void(Session&)>& compact) {
  constexpr std::size_t step = 8;
  for (std::size_t index = 0; index < used_in_turn_.size(); ++index) {
    if (index + 2 * step < used_in_turn_.size()) {
      prefetch(at(used_in_turn_[index + 2 * step].slot));
      if (const Session* const coming = at(used_in_turn_[index + step].slot)) {
        prefetch(coming->queues.get());
      }
    }
    if (Session* const session = find(used_in_turn_[index])) {
      Queues& queues = *session->queues;
      queues.is_used_in_turn = false;
      const Spill::Amount waiting = queues.waiting();
      count_queued(queues, waiting.count + queues.in_flight.size(), waiting.payload_bytes);
      if (queues.empty()) {
        session->queues.reset();
      } else {
        compact(*session);
      }
    }
  }
  used_in_turn_.clear();
}

}  // namespace ternmq::broker
