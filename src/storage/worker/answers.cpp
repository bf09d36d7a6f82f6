#include "storage/worker/answers.hpp"

#include <unordered_set>

namespace ternmq::storage::worker {
namespace {

constexpr std::size_t page_entries_max = 1024;
constexpr std::size_t page_bytes_max = 512 * kib;
constexpr std::size_t expired_entries_max = 4096;
constexpr std::size_t scanned_entries_max = 32'768;  // In one call.

// A row of `entries`.
record::Entry entry_of(Sql::Row row) {
  return {{.owner = row.number(0),
           .entry = row.number(1),
           .message = row.number(2),
           .size = static_cast<std::uint32_t>(row.number(3)),
           .payload_size = static_cast<std::uint32_t>(row.number(4)),
           .expires_at = row.number(5),
           .qos = static_cast<mqtt::Qos>(row.number(6)),
           .retain = row.number(7) != 0,
           .subscription_ids = row.bytes(8)},
          static_cast<mqtt::PacketId>(row.number(9))};
}

constexpr const char* waiting_entries =
    "SELECT * FROM entries WHERE owner = ? AND id > ? AND id <= ? AND packet_id = 0 ORDER BY id";

}  // namespace

template <typename T>
T Answers::decode(Bytes bytes) {
  std::optional<T> value;
  if constexpr (requires { T::kind; }) {
    value = record::Raw{T::kind, bytes}.as<T>();
  } else {
    value = protocol::decode<T>(bytes);
  }
  if (!value) {
    sql_.fail({"a row holds no record", true});
  }
  return value.value_or(T{});
}

void Answers::emit_pieces(std::uint64_t key) {
  const auto emit = [&](Sql::Row row) {
    channel_.emit(record::Piece{static_cast<std::uint32_t>(row.number(0)), row.bytes(1)});
    return true;
  };
  if (key != 0) {
    sql_.each("SELECT start, bytes FROM pieces WHERE body = ? ORDER BY start", emit, key);
  }
}

template <typename Record>
void Answers::emit_with_message(record::MessageId id, Record record) {
  const auto emit = [&](Sql::Row row) {
    emit_pieces(row.number(0));
    record.content = decode<record::Content>(row.bytes(1));
    channel_.emit(record);
    return false;
  };
  sql_.each("SELECT pieces, content FROM messages WHERE id = ?", emit, id);
}

// One that has ended can have entries that still await the sweep.
bool Answers::exists(record::OwnerId owner) {
  return sql_.number("SELECT 1 FROM owners WHERE id = ?", owner).has_value();
}

void Answers::load() {
  load_owners();
  load_entries();
  load_retained();
  load_unrouted();
}

void Answers::load_owners() {
  sql_.each("SELECT is_group, expiry_s, left_at, record FROM owners", [&](Sql::Row row) {
    if (row.number(0) != 0) {
      channel_.emit(decode<record::Group>(row.bytes(3)));
      return true;
    }
    auto session = decode<record::Session>(row.bytes(3));
    session.expiry_s = static_cast<std::uint32_t>(row.number(1));
    session.left_at = row.number(2);
    channel_.emit(session);
    return true;
  });
  sql_.each("SELECT * FROM subscriptions", [&](Sql::Row row) {
    channel_.emit(record::Subscribe{row.number(0), to_text(row.bytes(1)), static_cast<mqtt::Qos>(row.number(2)),
                                    row.number(3) != 0, row.number(4) != 0, static_cast<std::uint32_t>(row.number(5)),
                                    row.number(6) != 0});
    return true;
  });
  sql_.each("SELECT pieces, record FROM wills", [&](Sql::Row row) {
    emit_pieces(row.number(0));
    channel_.emit(decode<record::Will>(row.bytes(1)));
    return true;
  });
  sql_.each("SELECT * FROM received", [&](Sql::Row row) {
    channel_.emit(record::Received{row.number(0), static_cast<mqtt::PacketId>(row.number(1))});
    return true;
  });
}

void Answers::load_entries() {
  std::unordered_set<record::MessageId> emitted;
  record::Backlog backlog;
  const auto end_backlog = [&] {
    if (backlog.count != 0) {
      channel_.emit(backlog);
    }
  };
  const auto take = [&](Sql::Row row) {
    const record::Entry entry = entry_of(row);
    const record::Enqueue& queued = entry.queued;
    if (entry.packet_id != mqtt::PacketId{}) {
      if (queued.message != 0 && emitted.insert(queued.message).second) {
        emit_with_message(queued.message, record::Body{queued.message});
      }
      channel_.emit(entry);
      return true;
    }
    if (queued.owner != backlog.owner) {
      end_backlog();
      backlog = {queued.owner};
    }
    ++backlog.count;
    backlog.size += queued.size;
    backlog.payload_size += queued.payload_size;
    if (queued.expires_at != 0 && (backlog.first_expiry == 0 || queued.expires_at < backlog.first_expiry)) {
      backlog.first_expiry = queued.expires_at;
    }
    return true;
  };
  sql_.each("SELECT id FROM owners", [&](Sql::Row owner) {
    sql_.each("SELECT * FROM entries WHERE owner = ? ORDER BY id", take, owner.number(0));
    return true;
  });
  end_backlog();
}

void Answers::load_retained() {
  Buffer content;
  sql_.each("SELECT topic, pieces, content FROM retained", [&](Sql::Row row) {
    emit_pieces(row.number(1));
    content.drop_back(content.size());
    fields::write(content.extend(fields::size_of(row.bytes(0))), row.bytes(0));
    content.append(row.bytes(2));
    channel_.emit(record::Retain{0, decode<record::Content>(content.bytes())});
    return true;
  });
}

void Answers::load_unrouted() {
  sql_.each("SELECT message, publisher, purpose FROM unrouted ORDER BY serial", [&](Sql::Row row) {
    const record::MessageId id = row.number(0);
    emit_with_message(id, record::Message{id, row.number(1), {}, static_cast<record::Purpose>(row.number(2))});
    const auto emit_given = [&](Sql::Row given) {
      channel_.emit(record::Given{id, given.number(0)});
      return true;
    };
    sql_.each("SELECT owner FROM given WHERE message = ?", emit_given, id);
    return true;
  });
}

void Answers::answer(const query::Page& page) {
  std::size_t count = 0;
  std::size_t bytes = 0;
  const auto emit = [&](Sql::Row row) {
    const record::Entry entry = entry_of(row);
    emit_with_message(entry.queued.message, record::Body{entry.queued.message});
    channel_.emit(entry);
    bytes += entry.queued.size + entry.queued.subscription_ids.size();
    return ++count < page_entries_max && bytes < page_bytes_max;
  };
  if (exists(page.range.owner)) {
    sql_.each(waiting_entries, emit, page.range.owner, page.range.after, page.range.last);
  }
}

protocol::Scan Answers::answer(const query::Expired& expired) {
  std::size_t count = 0;
  std::size_t scanned = 0;
  protocol::Scan scan;
  StoredTime& next = scan.next_expiry;
  const auto emit = [&](Sql::Row row) {
    const StoredTime at = row.number(5);
    const bool has_expired = at != 0 && at < expired.now;
    if (has_expired && ++count <= expired_entries_max) {
      record::Entry entry = entry_of(row);
      entry.queued.subscription_ids = {};
      channel_.emit(entry);
    } else if (at != 0 && (next == 0 || at < next)) {
      next = at;
    }
    scan.paused_after = ++scanned == scanned_entries_max && count <= expired_entries_max ? row.number(1) : 0;
    return count <= expired_entries_max && scan.paused_after == 0;
  };
  if (exists(expired.range.owner)) {
    sql_.each(waiting_entries, emit, expired.range.owner, expired.range.after, expired.range.last);
  }
  return scan;
}

}  // namespace ternmq::storage::worker
