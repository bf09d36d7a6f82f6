#include "storage/worker/queues.hpp"

#include <algorithm>

#include "storage/bounds.hpp"

namespace ternmq::storage::worker {
namespace {

constexpr std::size_t overhead_bytes = 160;
// A row that comes or goes can make SQLite share out its page's rows among three.
constexpr std::size_t row_change_bytes = 3 * block_bytes;

template <typename Map, typename Key>
std::vector<const typename Map::value_type*> sorted(const Map& map, Key key) {
  std::vector<const typename Map::value_type*> all;
  all.reserve(map.size());
  for (const auto& item : map) {
    all.push_back(&item);
  }
  std::ranges::sort(all, {}, [&](const auto* item) { return key(item->second); });
  return all;
}

}  // namespace

void Queues::open() { has_ended_owners_ = sql_.number("SELECT 1 FROM ended").has_value(); }

void Queues::add(const record::Message& message, std::uint64_t pieces) {
  std::string content(fields::size_of(message.content), '\0');
  fields::write(reinterpret_cast<std::uint8_t*>(content.data()), message.content);
  bytes_ += overhead_bytes + content.size();
  messages_[message.id] = {std::move(content), pieces, ++last_serial_, message.publisher, message.purpose};
}

void Queues::drop_if_unused(Messages::iterator message) {
  if (message->second.is_routed && message->second.entries == 0) {
    if (message->second.pieces != 0) {
      sql_.run("DELETE FROM pieces WHERE body = ?", message->second.pieces);
    }
    bytes_ -= overhead_bytes + message->second.content.size();
    messages_.erase(message);
  }
}

bool Queues::route(record::MessageId id) {
  if (const auto message = messages_.find(id); message != messages_.end()) {
    const bool was_routed = std::exchange(message->second.is_routed, true);
    message->second.given = {};
    drop_if_unused(message);
    return !was_routed;
  }
  if (!sql_.run("DELETE FROM unrouted WHERE message = ?", id)) {
    return false;
  }
  sql_.run("DELETE FROM given WHERE message = ?", id);
  release(id, sql_.number("SELECT length(content) FROM messages WHERE id = ?", id).value_or(0));
  return true;
}

void Queues::note_given(record::MessageId id, record::OwnerId owner) {
  if (const auto message = messages_.find(id); message != messages_.end()) {
    message->second.given.push_back(owner);
  } else if (id != 0) {
    sql_.run("INSERT OR IGNORE INTO given SELECT message, ?2 FROM unrouted WHERE message = ?1", id, owner);
  }
}

// A new count can make SQLite write the whole row anew. Deleting pieces changes a page for each.
void Queues::change_references(record::MessageId id, std::uint64_t size, int by) {
  const auto [change, is_new] = changed_references_.try_emplace(id, 0);
  change->second += by;
  if (is_new) {
    bytes_ += overhead_bytes;
    scattered_bytes_ += block_bytes + std::min<std::uint64_t>(size, record::bytes_max) + size / 16;
  }
}

bool Queues::release_stored(record::OwnerId owner, record::EntryId id) {
  bool exists = false;
  const auto take = [&](Sql::Row row) {
    release(row.number(0), row.number(1));
    exists = true;
    return false;
  };
  sql_.each("SELECT message, size FROM entries WHERE owner = ? AND id = ?", take, owner, id);
  return exists;
}

void Queues::release(record::MessageId id, std::uint64_t size) {
  if (const auto message = messages_.find(id); message != messages_.end()) {
    --message->second.entries;
    drop_if_unused(message);
  } else if (id != 0) {
    change_references(id, size, -1);
  }
}

void Queues::add(const record::Enqueue& entry) {
  if (const auto message = messages_.find(entry.message); message != messages_.end()) {
    ++message->second.entries;
  } else if (sql_.number("SELECT 1 FROM messages WHERE id = ?", entry.message)) {
    change_references(entry.message, entry.size, 1);
  } else {
    return;
  }
  note_given(entry.message, entry.owner);
  bytes_ += overhead_bytes + entry.subscription_ids.size();
  scattered_bytes_ += owners_.insert(entry.owner).second ? row_change_bytes : 0;
  Entry& kept = entries_[entry.entry] = {entry, std::string(to_text(entry.subscription_ids))};
  kept.queued.subscription_ids = {};
}

Queues::Entries::iterator Queues::find(record::OwnerId owner, record::EntryId id) {
  const auto found = entries_.find(id);
  return found != entries_.end() && found->second.queued.owner == owner ? found : entries_.end();
}

void Queues::change(const record::Sent& sent) {
  if (const auto entry = find(sent.owner, sent.entry); entry != entries_.end()) {
    entry->second.packet_id = sent.packet_id;
  } else {
    sql_.run("UPDATE entries SET packet_id = ?3 WHERE owner = ?1 AND id = ?2", sent.owner, sent.entry, sent.packet_id);
  }
}

void Queues::change(const record::Released& released) {
  const auto [owner, id] = released;
  if (const auto entry = find(owner, id); entry != entries_.end()) {
    release(std::exchange(entry->second.queued.message, 0), entry->second.queued.size);
  } else if (release_stored(owner, id)) {
    sql_.run("UPDATE entries SET message = 0 WHERE owner = ? AND id = ?", owner, id);
  }
}

void Queues::change(const record::Finish& finish) {
  const auto [owner, id] = finish;
  if (const auto entry = find(owner, id); entry != entries_.end()) {
    release(entry->second.queued.message, entry->second.queued.size);
    bytes_ -= overhead_bytes + entry->second.subscription_ids.size();
    entries_.erase(entry);
  } else if (release_stored(owner, id)) {
    sql_.run("DELETE FROM entries WHERE owner = ? AND id = ?", owner, id);
  }
}

void Queues::end(record::OwnerId owner) {
  has_ended_owners_ |= sql_.run("INSERT OR IGNORE INTO ended SELECT owner FROM entries WHERE owner = ? LIMIT 1", owner);
}

std::size_t Queues::sweep_some() {
  const std::optional<record::OwnerId> owner = sql_.number("SELECT owner FROM ended");
  if (!owner) {
    has_ended_owners_ = false;
    return 1;
  }
  std::size_t rows = 0;
  record::EntryId last = 0;
  const auto take = [&](Sql::Row row) {
    ++rows;
    last = row.number(0);
    release(row.number(1), row.number(2));
    return !is_heavy();
  };
  sql_.each("SELECT id, message, size FROM entries WHERE owner = ? ORDER BY id LIMIT 256", take, *owner);
  if (rows == 0 || !sql_.run("DELETE FROM entries WHERE owner = ? AND id <= ?", *owner, last)) {
    sql_.run("DELETE FROM ended WHERE owner = ?", *owner);
  }
  return rows + 1;
}

void Queues::write_entries() {
  record::OwnerId owner = 0;
  bool owner_exists = false;
  for (const auto* const item :
       sorted(entries_, [](const Entry& it) { return std::pair(it.queued.owner, it.queued.entry); })) {
    const record::Enqueue& it = item->second.queued;
    if (std::exchange(owner, it.owner) != it.owner) {
      owner_exists = sql_.number("SELECT 1 FROM owners WHERE id = ?", owner).has_value();
    }
    if (!owner_exists || !sql_.run("INSERT OR IGNORE INTO entries VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", it.owner,
                                   it.entry, it.message, it.size, it.payload_size, it.expires_at, it.qos, it.retain,
                                   std::string_view(item->second.subscription_ids), item->second.packet_id)) {
      release(it.message, it.size);
    }
  }
}

// While it is unrouted, a message refers to itself.
void Queues::write_messages() {
  for (const auto* const item : sorted(messages_, [](const Message& it) { return it.serial; })) {
    const auto& [id, message] = *item;
    sql_.run("INSERT OR REPLACE INTO messages VALUES (?, ?, ?, ?)", id, message.entries + (message.is_routed ? 0 : 1),
             message.pieces, std::string_view(message.content));
    if (!message.is_routed) {
      sql_.run("INSERT OR REPLACE INTO unrouted VALUES (NULL, ?, ?, ?)", id, message.publisher, message.purpose);
      for (const record::OwnerId owner : message.given) {
        sql_.run("INSERT OR IGNORE INTO given VALUES (?, ?)", id, owner);
      }
    }
  }
}

void Queues::write_out() {
  write_entries();
  write_messages();
  for (const auto& [id, change] : changed_references_) {
    std::int64_t references = 0;
    std::uint64_t pieces = 0;
    const auto take = [&](Sql::Row row) {
      references = static_cast<std::int64_t>(row.number(0));
      pieces = row.number(1);
      return false;
    };
    sql_.each("SELECT refs, pieces FROM messages WHERE id = ?", take, id);
    if (references + change > 0) {
      sql_.run("UPDATE messages SET refs = ?2 WHERE id = ?1", id, references + change);
    } else if (sql_.run("DELETE FROM messages WHERE id = ?", id) && pieces != 0) {
      sql_.run("DELETE FROM pieces WHERE body = ?", pieces);
    }
  }
  entries_.clear();
  messages_.clear();
  changed_references_.clear();
  owners_.clear();
  bytes_ = 0;
  scattered_bytes_ = 0;
}

}  // namespace ternmq::storage::worker
