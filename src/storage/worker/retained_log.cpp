#include "storage/worker/retained_log.hpp"

#include <algorithm>

namespace ternmq::storage::worker {
namespace {

// Deleting a chunk changes one page, whatever its size.
constexpr std::size_t chunk_bytes = 30 * kib;
// Over three quarters garbage. With random updates, compaction then adds about a third to the writes.
constexpr std::uint32_t due_level = 7;

}  // namespace

RetainedLog::RetainedLog(Sql& sql, PieceTable& pieces, std::mt19937_64& random) : sql_(sql), pieces_(pieces) {
  for (KeyedHash& hash : hashes_) {
    std::ranges::generate(hash.key, [&] { return static_cast<std::uint8_t>(random()); });
  }
}

void RetainedLog::open() {
  has_old_rows_ = sql_.has_table("retained") && sql_.number("SELECT 1 FROM retained");
  open_id_ = sql_.number("SELECT max(id) FROM retained_log").value_or(0) + 1;
  for_each_stored([&](const Value& value, Place place) { note(value, place); });
}

Bytes RetainedLog::Value::write_head(Head& head) const {
  return {head.data(), varint::write(varint::write(head.data(), is_deletion ? 0 : pieces + 1), content.size())};
}

std::optional<RetainedLog::Value> RetainedLog::read_value(varint::Reader& in, std::size_t offset) {
  const std::uint64_t head = in.next();
  Value value{.is_deletion = head == 0, .pieces = std::max<std::uint64_t>(head, 1) - 1, .content = in.take(in.next())};
  if (Bytes rest = value.content; offset >= chunk_bytes || !fields::read(rest, value.topic)) {
    sql_.fail({"a row of the retained messages is cut short", true});
    return std::nullopt;
  }
  return value;
}

void RetainedLog::set(const record::Content& content, std::uint64_t pieces) {
  drop_old_row(content.topic);
  content_.drop_back(content_.size());
  fields::write(content_.extend(fields::size_of(content)), content);
  append({.pieces = pieces, .topic = content.topic, .content = content_.bytes()});
  if (is_due()) {  // Compact inline, so that compaction keeps up with any load.
    collect();
  }
}

void RetainedLog::erase(std::string_view topic) {
  drop_old_row(topic);
  if (const Topic* const known = find(name_of(topic)); known != nullptr && known->is_deleted == 0) {
    content_.drop_back(content_.size());
    fields::write(content_.extend(fields::size_of(topic)), topic);
    append({.is_deletion = true, .topic = topic, .content = content_.bytes()});
  }
  if (is_due()) {
    collect();
  }
}

void RetainedLog::append(const Value& value) {
  if (const std::uint64_t replaced = note(value, open_id_ << 16 | open_.size()); replaced != value.pieces) {
    pieces_.drop(replaced);
  }
  Value::Head head;
  open_.append(value.write_head(head));
  open_.append(value.content);
  is_open_written_ = false;
  if (open_.size() >= chunk_bytes) {
    write_out();
    open_.drop_back(open_.size());
    change_chunk(open_id_++, {});
  }
}

void RetainedLog::write_out() {
  if (!std::exchange(is_open_written_, true)) {
    sql_.run("INSERT OR REPLACE INTO retained_log VALUES (?, ?)", open_id_, open_.bytes());
  }
}

std::uint64_t RetainedLog::note(const Value& value, Place place) {
  const Name name = name_of(value.topic);
  Topic* topic = find(name);
  std::uint64_t replaced = 0;
  if (topic == nullptr) {
    topic = &topics_.create(name);
    index_.insert(name[0], *topic);
  } else {
    if (topic->counts()) {
      add_garbage(*topic);
    }
    const auto pieces = pieces_at_.extract(topic->place);
    replaced = pieces ? pieces.mapped() : 0;
  }
  deleted_topics_ += std::size_t{value.is_deletion ? 1U : 0U} - topic->is_deleted;
  topic->place = place;
  Value::Head head;
  topic->size = (value.write_head(head).size() + value.content.size()) & 0x7FFFFFFFU;
  topic->is_deleted = value.is_deletion ? 1 : 0;
  ++topic->copies;
  change_chunk(place >> 16, {topic->size, topic->counts() ? 0U : topic->size});
  if (value.pieces != 0) {
    pieces_at_[place] = value.pieces;
  }
  return replaced;
}

void RetainedLog::add_garbage(const Topic& topic) { change_chunk(topic.place >> 16, {0, topic.size}); }

void RetainedLog::change_chunk(std::uint64_t id, Chunk more) {
  Chunk& chunk = chunks_[id];
  const std::uint32_t old_level = chunk.level();
  chunk = {chunk.bytes + more.bytes, chunk.garbage + more.garbage};
  if (id != open_id_ && chunk.garbage != 0 && (chunk.level() != old_level || more.bytes + more.garbage == 0)) {
    by_garbage_.erase({old_level, id});
    by_garbage_.insert({chunk.level(), id});
  }
}

// Deleted topics take memory, however small their share of a chunk is.
bool RetainedLog::is_due() const {
  return has_garbage() && (by_garbage_.rbegin()->first >= due_level || deleted_topics_ > 4096 + topics_.size() / 4);
}

std::size_t RetainedLog::sweep_some() {
  if (has_old_rows_) {
    return move_old_rows();
  }
  return has_garbage() ? collect() : 1;
}

std::size_t RetainedLog::collect() {
  const std::uint64_t id = by_garbage_.rbegin()->second;
  std::vector<std::uint8_t> bytes;
  sql_.copy("SELECT bytes FROM retained_log WHERE id = ?", bytes, id);
  std::size_t count = 1;
  for_each_in(id, bytes, [&](const Value& value, Place place) {
    Topic* const topic = find(name_of(value.topic));
    if (topic == nullptr) {
      return;
    }
    ++count;
    if (topic->place == place && topic->counts()) {
      append(value);
    }
    if (--topic->copies == 0) {
      deleted_topics_ -= topic->is_deleted;
      index_.erase(topic->name[0], *topic);
      topics_.destroy(topic->id);
    } else if (!topic->counts()) {
      add_garbage(*topic);
    }
  });
  by_garbage_.erase({chunks_[id].level(), id});
  chunks_.erase(id);
  sql_.run("DELETE FROM retained_log WHERE id = ?", id);
  return count;
}

void RetainedLog::drop_old_row(std::string_view topic) {
  if (const auto pieces =
          has_old_rows_ ? sql_.number("SELECT pieces FROM retained WHERE topic = ?", topic) : std::nullopt) {
    pieces_.drop(*pieces);
    sql_.run("DELETE FROM retained WHERE topic = ?", topic);
  }
}

std::size_t RetainedLog::move_old_rows() {
  std::string topic;
  std::size_t count = 0;
  std::size_t bytes = 0;
  for_each_old([&](const Value& value) {
    append(value);
    topic = value.topic;
    bytes += value.content.size();
    ++count;
    return bytes < chunk_bytes;
  });
  has_old_rows_ = count != 0 && sql_.run("DELETE FROM retained WHERE topic <= ?", std::string_view(topic));
  return 4 * count + 1;
}

}  // namespace ternmq::storage::worker
