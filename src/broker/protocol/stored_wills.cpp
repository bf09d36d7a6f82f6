#include "broker/protocol/stored_wills.hpp"

#include "broker/ipc/shard_channel.hpp"
#include "broker/protocol/session_manager.hpp"
#include "broker/state/session_table.hpp"
#include "broker/state/shard_context.hpp"

namespace ternmq::broker {
namespace {

constexpr auto quiet_min = std::chrono::seconds{10};

}  // namespace

// A retained will is identified by its topic alone: the topic belongs to one device, and the payload may hold a
// timestamp.
std::uint64_t StoredWills::key_of(std::string_view topic, Bytes payload, bool retain) const {
  return std::rotl(context_.shared.hash(topic), 1) ^ (retain ? 0 : context_.shared.hash(to_text(payload)));
}

bool StoredWills::is_unique(std::uint64_t key) const {
  const auto found = counts_.find(key);
  return found != counts_.end() && found->second == 1;
}

void StoredWills::count(const MessageView& will) {
  began_at_ = context_.now.run;
  ++counts_[key_of(will.topic, will.payload, will.meta.retain)];
}

void StoredWills::add(const Session& session) {
  began_at_ = context_.now.run;
  const MessageView will = session.will->message.view();
  if (const std::uint64_t key = key_of(will.topic, will.payload, will.meta.retain); is_unique(key)) {
    owners_[key + context_.shared.hash(session.name.identity())] = session.id;
  }
}

void StoredWills::note_return() { context_.shared.last_return.store(context_.now.run, std::memory_order_relaxed); }

void StoredWills::note_login(std::string_view identity, const mqtt::Publish& will) {
  if (counts_.empty() || due_at() <= context_.now.run) {
    return;
  }
  if (const std::uint64_t key = key_of(will.topic, will.payload, will.retain); is_unique(key)) {
    const msg::WillRenewed renewed{key + context_.shared.hash(identity)};
    context_.everyone.for_each([&](ShardIndex shard) { channel_.send(shard, renewed); });
  }
}

void StoredWills::on_shard_message(ShardIndex /*from*/, const msg::WillRenewed& renewed) {
  const auto found = owners_.extract(renewed.key);
  Session* const session = found ? session_table_.find(found.mapped()) : nullptr;
  if (session != nullptr && session->will != nullptr && session->will->is_from_broker_stop) {
    note_return();
    sessions_.cancel_will(*session);
  }
}

// Clients back off exponentially, so after a reconnect the wait is extended by the time that has passed since the
// restart.
RunTime StoredWills::due_at() {
  const RunTime last = std::max(began_at_, context_.shared.last_return.load(std::memory_order_relaxed));
  const RunTime due = std::min(last + quiet_min + (last - began_at_),
                               began_at_ + std::chrono::seconds{context_.config.server.will_wait_max_s});
  if (due <= context_.now.run && !counts_.empty()) {
    counts_ = decltype(counts_){};
    owners_ = decltype(owners_){};
  }
  return due;
}

}  // namespace ternmq::broker
