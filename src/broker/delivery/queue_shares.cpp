#include "broker/delivery/queue_shares.hpp"

#include "broker/delivery/queue_journal.hpp"
#include "broker/delivery/refusals.hpp"
#include "broker/delivery/shared_groups.hpp"
#include "broker/limits/memory_budget.hpp"
#include "broker/state/shard_context.hpp"

namespace ternmq::broker {
namespace {

// Up to this size, the queue of a subscriber that keeps up is exempt from its share, since it drains at once.
constexpr std::uint64_t exempt_bytes_max = 64 * kib;

bool is_lagging(Recipient recipient, const DeliveryQueue& backlog) {
  return !is_online(recipient) || backlog.phase() == BackpressureState::Phase::shedding ||
         (recipient.group != nullptr ? !recipient.group->for_offline_members.empty()
                                     : recipient.session->queues->set_aside != nullptr);
}

// What it keeps in memory outside its backlog.
std::uint64_t other_bytes_of(Recipient recipient) {
  return recipient.group != nullptr ? recipient.group->for_offline_members.bytes
                                    : recipient.session->queues->in_flight_bytes;
}

// A queue is full at four times the size of what is left of the share, and stays full down to 3.5 times, since each
// change is announced to every shard.
QueueShares::Level level_of(std::uint64_t own, std::uint64_t used, std::uint64_t share, bool was_full) {
  const std::uint64_t left = share - std::min(share, used);
  return {.percent = used * 100 / std::max<std::uint64_t>(share, 1),
          .is_heavy = own * 16 >= used,
          .is_full = 2 * own >= (was_full ? 7 : 8) * left};
}

}  // namespace

// The most memory that one queue can take, if no other takes any.
std::uint64_t QueueShares::memory_share() const { return memory_budget_.total_bytes() / 8; }

std::uint64_t QueueShares::memory_left() const {
  const std::uint64_t all = 2 * memory_share();
  return all - std::min<std::uint64_t>(
                   {all, context_.shared.unstored_queue_bytes.used(), context_.machine.memory().used_bytes});
}

bool QueueShares::keeps_too_much_for_offline(const Group& group) const {
  return group.for_offline_members.bytes >= memory_share();
}

bool QueueShares::refuses_at_share(Recipient recipient) const {
  return QueueJournal::owner_of(recipient) != 0 ||
         (recipient.session != nullptr && context_.is_bridge_listener(recipient.session->actor().listener));
}

bool QueueShares::has_memory_for(Recipient recipient, const DeliveryQueue& backlog, std::size_t bytes) const {
  if (!is_lagging(recipient, backlog) && backlog.bytes <= exempt_bytes_max) {
    return !memory_budget_.is_past(MemoryBudget::Watermark::closed);
  }
  const std::uint64_t wanted = backlog.bytes_in_memory() + other_bytes_of(recipient) + bytes;
  return memory_budget_.allows(wanted) && (!is_lagging(recipient, backlog) || wanted <= memory_left());
}

// A group is charged to one member's identity, or a device could get another share with each group that it creates.
std::uint32_t QueueShares::identity_key_of(Recipient recipient) const {
  std::string_view identity;
  if (const Session* const session = recipient.session) {
    identity = session->name.identity();
  } else if (const Group::Member* const member = recipient.group->any_member()) {
    identity = member->principal.identity;
  }
  return static_cast<std::uint32_t>(context_.shared.hash(identity)) | 1U << 31;
}

void QueueShares::charge(DeliveryQueue& backlog, Charge wanted) {
  const auto add = [&](std::uint32_t identity_key, std::uint64_t bytes) {
    if (identity_key != 0) {
      context_.shared.stored_queue_bytes.add(identity_key, bytes);
    } else {
      context_.shared.unstored_queue_bytes.force(bytes);
    }
  };
  const Charge old = std::exchange(backlog.charge, wanted);
  if (old.identity_key != wanted.identity_key) {
    add(old.identity_key, -old.bytes);
    add(wanted.identity_key, wanted.bytes);
  } else if (old.bytes != wanted.bytes) {
    add(wanted.identity_key, wanted.bytes - old.bytes);
  }
}

QueueShares::Level QueueShares::update(Recipient recipient, DeliveryQueue& backlog) {
  const std::uint64_t waiting =
      recipient.session != nullptr ? recipient.session->queues->waiting().bytes : backlog.bytes;
  const std::uint64_t own = waiting + other_bytes_of(recipient);
  const bool is_stored = QueueJournal::owner_of(recipient) != 0;
  // A session that is about to end is not counted, or others would be ended for lack of memory that is about to be
  // freed.
  const bool is_overrun = recipient.session != nullptr && recipient.session->queues->is_overrun;
  if (own == 0 || is_overrun || (backlog.spill == nullptr && !is_lagging(recipient, backlog))) {
    forget(backlog);
    return {};
  }
  const bool was_full = Refusals::is_announced(backlog);
  if (!is_stored) {
    charge(backlog, {own});
    const std::uint64_t share = std::min(memory_share(), own + memory_left());
    return refuses_at_share(recipient) ? level_of(own, own, share, was_full) : Level{};
  }
  const std::uint32_t key = backlog.charge.identity_key != 0 ? backlog.charge.identity_key : identity_key_of(recipient);
  charge(backlog, {own, key});
  if (recipient.group != nullptr && keeps_too_much_for_offline(*recipient.group)) {
    return {.percent = 100, .is_heavy = true, .is_full = true};
  }
  return stored_level(key, own, 0, was_full);
}

QueueShares::Level QueueShares::stored_level(std::uint32_t key, std::uint64_t own, std::uint64_t uncharged,
                                             bool was_full) const {
  const StoreStats store = context_.shared.store->stats();
  // The store's figures do not include this turn's messages yet.
  const std::uint64_t used =
      std::min(context_.shared.stored_queue_bytes.of(key) + uncharged, std::max(store.state_bytes, own));
  return level_of(own, used, store.capacity_bytes / 100 * context_.config.storage.identity_percent_max, was_full);
}

}  // namespace ternmq::broker
