#include "broker/routing/retained_store.hpp"

#include <algorithm>

#include "broker/ipc/shard_channel.hpp"
#include "broker/limits/drop_reporter.hpp"
#include "broker/state/journal_writer.hpp"
#include "broker/state/shard_context.hpp"

namespace ternmq::broker {
namespace {

constexpr auto deletion_memory = std::chrono::seconds{10};
constexpr std::size_t deletions_max = 100'000;
// A scan's work is counted in topic comparisons, and an index search costs this many. After as many mismatches in a
// row, it searches for the next possible match.
constexpr std::size_t search_work = 7;
constexpr std::size_t page_work_max = 4096;
constexpr std::size_t page_bytes_max = 256 * kib;

// Sorts after '/' and before every character that a topic can have.
constexpr char past_subtree = '\x01';

// For a topic that does not match: the first name after it that might. Nothing if no later one can.
std::optional<std::string> next_candidate(std::string_view filter, std::string_view topic) {
  mqtt::Levels wanted(filter);
  mqtt::Levels found(topic);
  if (topic.starts_with('$') && mqtt::has_wildcard(filter.substr(0, 1))) {
    return std::string(1, '$' + 1);
  }
  for (;;) {
    const std::size_t start = found.offset();
    const auto skip_parent = [&]() -> std::optional<std::string> {
      return start == 0 ? std::nullopt : std::optional{std::string(topic.substr(0, start - 1)) + past_subtree};
    };
    if (found.done()) {
      return std::string(topic) + '/';
    }
    if (wanted.done()) {
      return skip_parent();
    }
    const std::string_view level = wanted.next();
    const std::string_view other = found.next();
    if (level != "+" && level != other) {
      return other < level ? std::string(topic.substr(0, start)).append(level) : skip_parent();
    }
  }
}

}  // namespace

void RetainedStore::store(const MessageRef& message, record::MessageId stored_as, bool must_be_kept,
                          record::BodyId staged) {
  replace(message, stored_as, must_be_kept, staged);
  if (staged != 0) {  // In case no record used it.
    journal_.write(record::DropStaged{staged});
  }
}

void RetainedStore::replace(const MessageRef& message, record::MessageId stored_as, bool must_be_kept,
                            record::BodyId staged) {
  const MessageView view = message.view();
  const auto [entry, is_new] = entries_.find_or_add(view.topic);
  deletions_ += is_new ? 1U : 0U;
  if (view.meta.version < entry.version) {
    if (stored_as != 0) {
      journal_.write(record::Unretain{stored_as, {}});
    }
    return;
  }
  entry.version = view.meta.version;
  clear(entry);  // Even if the new message does not fit: a stale value is worse than none.
  if (!view.payload.empty() && (view.meta.is_system_message || take_quota(message, must_be_kept))) {
    entry.message = message;
    --deletions_;
  }
  if (journal_.is_on()) {
    write_to_journal(entry, stored_as, staged);
  }
  if (entry.message) {
    context_.retained_timers.set(entry, view.meta.expires_at());
  } else if (!context_.others.empty() && deletions_ <= deletions_max) {
    context_.retained_timers.set(entry, context_.now.run + deletion_memory);
  } else {
    erase(entry);
  }
}

void RetainedStore::write_to_journal(Entry& entry, record::MessageId stored_as, record::BodyId staged) {
  JournalWriter& journal = journal_;
  // When storage is full or failing, the publisher's shard refuses QoS 1 and 2 messages. A QoS 0 message is then kept
  // only in memory, and any older value is removed from disk.
  const bool is_for_disk = entry.message && !entry.message.meta().is_system_message;
  if (is_for_disk && (journal.accepts_writes() || entry.message.meta().qos != mqtt::Qos::at_most_once)) {
    journal.write(record::Retain{stored_as, journal.write_pieces(entry.message.view(), staged)});
    entry.is_on_disk = true;
    return;
  }
  if (is_for_disk) {
    drops_.record(DropReason::not_stored, {}, entry.topic);
  }
  if (std::exchange(entry.is_on_disk, false) || stored_as != 0) {
    journal.write(record::Unretain{stored_as, entry.topic});
  }
}

void RetainedStore::restore(MessageRef message) {
  if (const auto [entry, is_new] = entries_.find_or_add(message.view().topic); is_new) {
    context_.shared.retained_messages.force(1);
    context_.shared.retained_bytes.force(message.retained_size());
    context_.retained_timers.set(entry, std::max(message.meta().expires_at(), context_.now.run));
    entry.message = std::move(message);
    entry.is_on_disk = true;
  }
}

void RetainedStore::on_timer(Entry& entry) {
  if (entry.is_on_disk) {
    journal_.write(record::Unretain{0, entry.topic});
  }
  erase(entry);
}

bool RetainedStore::has_room_for_new(std::size_t bytes) const {
  return context_.shared.retained_messages.used() < context_.limits.retained_messages_max &&
         context_.shared.retained_bytes.used() + bytes <= context_.limits.retained_bytes_max;
}

bool RetainedStore::has_room_for(std::string_view topic, std::size_t bytes) const {
  const Entry* const found = entries_.find(topic);
  if (found == nullptr || !found->message) {
    return has_room_for_new(bytes);
  }
  const std::size_t freed = found->message.retained_size();
  return bytes <= freed || context_.shared.retained_bytes.used() + bytes - freed <= context_.limits.retained_bytes_max;
}

void RetainedStore::on_shard_message(ShardIndex from, const msg::RoomRequest& request) {
  channel_.send(from, msg::RoomReply{request.connection, has_room_for(request.topic, request.bytes)});
}

bool RetainedStore::take_quota(const MessageRef& message, bool must_be_kept) {
  SharedState& shared = context_.shared;
  if (shared.retained_messages.take(1, must_be_kept ? UINT64_MAX : context_.limits.retained_messages_max)) {
    if (shared.retained_bytes.take(message.retained_size(),
                                   must_be_kept ? UINT64_MAX : context_.limits.retained_bytes_max)) {
      return true;
    }
    shared.retained_messages.give_back(1);
  }
  drops_.record(DropReason::retained_full, {}, message.view().topic);
  return false;
}

void RetainedStore::clear(Entry& entry) {
  if (entry.message) {
    if (!entry.message.meta().is_system_message) {
      context_.shared.retained_messages.give_back(1);
      context_.shared.retained_bytes.give_back(entry.message.retained_size());
    }
    entry.message = {};
    ++deletions_;
  }
}

void RetainedStore::erase(Entry& entry) {
  clear(entry);
  --deletions_;
  entries_.erase(entry);
}

void RetainedStore::on_shard_message(ShardIndex from, const msg::ScanRequest& request) {
  channel_.send(from, scan(request));
}

msg::ScanPage RetainedStore::scan(const msg::ScanRequest& request) {
  msg::ScanPage page{.session = request.session};
  std::size_t bytes = 0;
  auto at = entries_.lower_bound(request.cursor);
  std::size_t misses = 0;
  for (std::size_t work = 0; at.entry() != nullptr && work < page_work_max && bytes < page_bytes_max; ++work) {
    const Entry& entry = *at.entry();
    at.advance();
    if (mqtt::covers(request.filter, entry.topic)) {
      misses = 0;
      if (entry.message) {
        work += search_work;
        bytes += entry.message.retained_size();
        page.messages.push_back(entry.message.for_another_shard());
      }
    } else if (++misses == search_work) {
      misses = 0;
      const auto candidate = next_candidate(request.filter, entry.topic);
      if (!candidate) {
        return page;
      }
      if (at.entry() != nullptr && TopicOrder{}(at.entry()->topic, *candidate)) {
        work += search_work;
        at = entries_.lower_bound(*candidate);
      }
    }
  }
  if (at.entry() != nullptr) {
    page.cursor = at.entry()->topic;
  }
  return page;
}

}  // namespace ternmq::broker
