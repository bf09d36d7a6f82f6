#include "storage/worker/queues.hpp"

#include <algorithm>

#include "storage/volume/bounds.hpp"

namespace ternmq::storage::worker {
namespace {

constexpr std::size_t overhead_bytes = 160;
constexpr std::uint64_t id_step = 64;  // Between two messages of one shard.
// Inserting or deleting a row can make SQLite rebalance three pages.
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

void Queues::open() {
  has_ended_owners_ = sql_.number("SELECT 1 FROM ended").has_value();
  if (sql_.has_table("given") && sql_.number("SELECT 1 FROM given")) {  // Formats 1 and 2 had a row for each owner.
    sql_.each("SELECT message, owner FROM given", [&](Sql::Row row) {
      note_given(row.number(0), row.number(1));
      return true;
    });
    sql_.run("DELETE FROM given");
    write_out();  // A checkpoint may end this transaction before any commit does.
  }
}

void Queues::add(const record::Message& message, std::uint64_t pieces) {
  std::string content(fields::size_of(message.content), '\0');
  fields::write(reinterpret_cast<std::uint8_t*>(content.data()), message.content);
  bytes_ += overhead_bytes + content.size();
  Message kept{std::move(content), pieces, ++last_serial_, message.publisher, message.purpose};
  last_found_ = messages_.insert_or_assign(message.id, std::move(kept)).first;
}

// Caches the last lookup, since the records of one message are adjacent.
Queues::Messages::iterator Queues::find_message(record::MessageId id) {
  return last_found_ != messages_.end() && last_found_->first == id ? last_found_ : last_found_ = messages_.find(id);
}

void Queues::drop_if_unused(Messages::iterator message) {
  if (message->second.is_routed && message->second.entries == 0) {
    pieces_.drop(message->second.pieces);
    bytes_ -= overhead_bytes + message->second.content.size();
    messages_.erase(message);
    last_found_ = messages_.end();
  }
}

bool Queues::route(record::MessageId id) {
  if (const auto message = find_message(id); message != messages_.end()) {
    const bool was_routed = std::exchange(message->second.is_routed, true);
    bytes_ -= std::exchange(message->second.given, {}).list.size();
    drop_if_unused(message);
    return !was_routed;
  }
  if (!sql_.run("DELETE FROM unrouted WHERE message = ?", id)) {
    return false;
  }
  given_.erase(id);
  sql_.run("DELETE FROM recipients WHERE message = ?", id);
  release(id, sql_.number("SELECT length(content) FROM messages WHERE id = ?", id).value_or(0));
  return true;
}

void Queues::note_given(record::MessageId id, record::OwnerId owner) {
  const auto message = find_message(id);
  if (message != messages_.end() ? !message->second.is_routed : id != 0) {
    Recipients& given = message != messages_.end() ? message->second.given : given_[id];
    const std::size_t before = given.list.size();
    given.add(owner);
    bytes_ += given.list.size() - before + (before == 0 && message == messages_.end() ? overhead_bytes : 0);
  }
}

bool Queues::has_message(record::MessageId id) {
  return find_message(id) != messages_.end() || sql_.number("SELECT 1 FROM messages WHERE id = ?", id);
}

// Changing the reference count can make SQLite rewrite the whole row.
void Queues::change_references(record::MessageId id, std::uint64_t size, std::int64_t by) {
  if (const auto message = find_message(id); message != messages_.end()) {
    message->second.entries += by;
    drop_if_unused(message);
  } else if (id != 0) {
    const auto [change, is_new] = changed_references_.try_emplace(id, 0);
    if (is_new) {
      bytes_ += overhead_bytes;
      scattered_bytes_ += block_bytes + std::min<std::uint64_t>(size, record::bytes_max);
    }
    change->second += by;
    if (change->second == 0) {
      bytes_ -= overhead_bytes;
      scattered_bytes_ -= std::min(scattered_bytes_, block_bytes + std::min<std::uint64_t>(size, record::bytes_max));
      changed_references_.erase(change);
    }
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

void Queues::keep(const record::Enqueue& entry) {
  bytes_ += overhead_bytes + entry.subscription_ids.size();
  scattered_bytes_ += owners_.insert(entry.owner).second ? row_change_bytes : 0;
  Entry& kept = entries_[key_of(entry)] = {entry, std::string(to_text(entry.subscription_ids))};
  kept.queued.subscription_ids = {};
}

void Queues::add(const record::Enqueue& entry) {
  if (has_message(entry.message)) {
    change_references(entry.message, entry.size, 1);
    note_given(entry.message, entry.owner);
    keep(entry);
  }
}

std::size_t Queues::add(const record::Append& append) {
  record::EntryUnpacker unpacker(append.entries);
  std::optional<record::MessageId> known;
  std::size_t count = 0;
  const auto add_one = [&](const record::Enqueue& entry) {
    ++count;
    known = known == entry.message || has_message(entry.message) ? std::optional{entry.message} : std::nullopt;
    if (known && tails_.add(entry)) {
      highest_entry_ = std::max(highest_entry_, entry.entry);
      change_references(entry.message, entry.size, 1);
      note_given(entry.message, entry.owner);
    }
  };
  tails_.heads().for_each_prefetched([&] { return unpacker.next(); }, &record::Enqueue::owner, add_one);
  return count;
}

Queues::Entries::iterator Queues::find(record::OwnerId owner, record::EntryId id) {
  if (const auto found = entries_.find({owner, id}); found != entries_.end()) {
    return found;
  }
  tails_.take({owner, id}, [this](const record::Enqueue& entry, bool has_reference) {
    if (!has_reference) {
      change_references(entry.message, entry.size, 1);
    }
    keep(entry);
  });
  return entries_.find({owner, id});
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

void Queues::change(const record::Dequeue& finish) {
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
  tails_.end(owner);
}

std::size_t Queues::sweep_some() {
  if (!releases_.has_rows()) {
    return sweep_ended();
  }
  return 1 + releases_.take_some([this](const Releases::Release& it) {
    change_references(it.message, it.size, -std::int64_t{it.count});
    return !must_write_out() && !has_many_references();
  });
}

std::size_t Queues::sweep_ended() {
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
    return !must_write_out() && !has_many_references();
  };
  sql_.each("SELECT id, message, size FROM entries WHERE owner = ? ORDER BY id LIMIT 256", take, *owner);
  if (rows == 0 || !sql_.run("DELETE FROM entries WHERE owner = ? AND id <= ?", *owner, last)) {
    sql_.check_progress(sql_.run("DELETE FROM ended WHERE owner = ?", *owner));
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

// An unrouted message has one extra reference.
void Queues::write_messages() {
  for (const auto* const item : sorted(messages_, [](const Message& it) { return it.serial; })) {
    const auto& [id, message] = *item;
    sql_.run("INSERT OR REPLACE INTO messages VALUES (?, ?, ?, ?)", id, message.entries + (message.is_routed ? 0 : 1),
             message.pieces, std::string_view(message.content));
    if (!message.is_routed) {
      sql_.run("INSERT OR REPLACE INTO unrouted VALUES (NULL, ?, ?, ?)", id, message.publisher, message.purpose);
      write_given(id, message.given);
    }
  }
  for (const auto& [id, given] : given_) {
    write_given(id, given);
  }
}

void Queues::write_given(record::MessageId id, const Recipients& given) {
  if (!given.list.empty()) {
    sql_.run("INSERT INTO recipients SELECT message, ?2 FROM unrouted WHERE message = ?1", id, given.list.bytes());
  }
}

void Queues::write_references() {
  record::MessageId last = 0;
  for (const auto& [id, change] : changed_references_) {
    std::int64_t references = 0;
    std::uint64_t pieces = 0;
    const auto take = [&](Sql::Row row) {
      references = static_cast<std::int64_t>(row.number(0));
      pieces = row.number(1);
      // Neighbours share a page.
      const std::uint64_t between = std::clamp<std::uint64_t>((id - std::exchange(last, id)) / id_step, 1, block_bytes);
      deleted_bytes_ += std::min<std::uint64_t>(between * row.number(2), block_bytes);
      return false;
    };
    sql_.each("SELECT refs, pieces, length(content) FROM messages WHERE id = ?", take, id);
    if (references + change > 0) {
      sql_.run("UPDATE messages SET refs = ?2 WHERE id = ?1", id, references + change);
    } else if (sql_.run("DELETE FROM messages WHERE id = ?", id)) {
      pieces_.drop(pieces);
    }
  }
  bytes_ -= changed_references_.size() * overhead_bytes;
  changed_references_.clear();
}

// Rows stay in memory if possible, since most will soon be deleted.
void Queues::write_out_if_due() {
  if (must_write_out()) {
    write_out();
  } else if (has_many_references()) {
    write_references();
  }
}

void Queues::write_out() {
  write_entries();
  write_messages();
  write_references();
  entries_.clear();
  messages_.clear();
  last_found_ = messages_.end();
  given_.clear();
  owners_.clear();
  bytes_ = 0;
  scattered_bytes_ = 0;
}

}  // namespace ternmq::storage::worker
