#include "storage/worker/answers.hpp"

#include <unordered_set>

namespace ternmq::storage::worker {
namespace {

constexpr std::size_t page_entries_max = 1024;
constexpr std::size_t page_bytes_max = 512 * kib;
constexpr std::size_t asked_piece_bytes = 2 * mib;
constexpr std::size_t expired_entries_max = 4096;
constexpr std::size_t scanned_entries_max = 32'768;  // In one call.
constexpr std::size_t runs_read_max = 256;           // Likewise.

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
    sql_.fail({"a row holds an invalid record", true});
  }
  return value.value_or(T{});
}

void Answers::emit_pieces(std::uint64_t key, Span part) {
  const auto emit = [&](Sql::Row row) {
    channel_.emit(record::Piece{static_cast<std::uint32_t>(row.number(0)), row.bytes(1)});
    return true;
  };
  if (key != 0) {
    sql_.each("SELECT start, bytes FROM pieces WHERE body = ? AND start >= ? AND start < ? ORDER BY start", emit, key,
              part.begin, part.end);
  }
}

template <typename Record>
void Answers::emit_with_message(record::MessageId id, Record record, std::uint32_t piece_bytes_max) {
  const auto emit = [&](Sql::Row row) {
    record.content = decode<record::Content>(row.bytes(1));
    if (record.content.earlier_size <= piece_bytes_max) {
      emit_pieces(row.number(0));
    }
    channel_.emit(record);
    return false;
  };
  sql_.each("SELECT pieces, content FROM messages WHERE id = ?", emit, id);
}

// An owner that has ended can still have entries, until they are swept.
bool Answers::exists(record::OwnerId owner) {
  return sql_.number("SELECT 1 FROM owners WHERE id = ?", owner).has_value();
}

void Answers::load() {
  const std::vector<record::OwnerId> owners = load_owners();
  load_entries();
  tails_.visit_sums(owners, [&](const record::Backlog& sums) { channel_.emit(sums); });
  load_retained();
  load_unrouted();
}

std::vector<record::OwnerId> Answers::load_owners() {
  std::vector<record::OwnerId> owners;
  sql_.each("SELECT is_group, expiry_s, left_at, record, id FROM owners ORDER BY id", [&](Sql::Row row) {
    owners.push_back(row.number(4));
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
  return owners;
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
  for (auto owner = sql_.number("SELECT owner FROM entries ORDER BY owner"); owner;) {
    if (exists(*owner)) {
      sql_.each("SELECT * FROM entries WHERE owner = ? ORDER BY id", take, *owner);
    }
    const auto next = sql_.number("SELECT owner FROM entries WHERE owner > ? ORDER BY owner", *owner);
    sql_.check_progress(!next || *next > *owner);
    owner = next;
  }
  end_backlog();
}

void Answers::load_retained() {
  retained_.for_each([&](Bytes content, std::uint64_t pieces) {
    emit_pieces(pieces);
    channel_.emit(record::Retain{0, decode<record::Content>(content)});
  });
}

void Answers::load_unrouted() {
  sql_.each("SELECT message, publisher, purpose FROM unrouted ORDER BY serial", [&](Sql::Row row) {
    const record::MessageId id = row.number(0);
    emit_with_message(id, record::Message{id, row.number(1), {}, static_cast<record::Purpose>(row.number(2))});
    std::unordered_set<record::OwnerId> given;
    const auto emit_given = [&](Sql::Row list) {
      record::OwnerId owner = 0;
      for (varint::Reader in(list.bytes(0)); !in.empty();) {
        owner = varint::after_step(owner, in.next());
        if (given.insert(owner).second) {
          channel_.emit(record::DeliveredTo{id, owner});
        }
      }
      return true;
    };
    sql_.each("SELECT list FROM recipients WHERE message = ?", emit_given, id);
    return true;
  });
}

template <typename Visit>
void Answers::for_each_waiting(const query::Range& range, bool with_tails, Visit visit) {
  if (!exists(range.owner)) {
    return;
  }
  QueueTails::Cursor cursor{range.owner, range.after};
  const record::Enqueue* in_tail = with_tails ? tails_.next(cursor) : nullptr;
  bool goes_on = true;
  const auto visit_tail_up_to = [&](record::EntryId last) {
    while (goes_on && in_tail != nullptr && in_tail->entry <= last) {
      goes_on = visit(*in_tail, cursor.runs_read);
      in_tail = goes_on && in_tail->entry < range.last ? tails_.next(cursor) : nullptr;
    }
    return goes_on;
  };
  const auto visit_row = [&](Sql::Row row) {
    return goes_on = visit_tail_up_to(row.number(1)) && visit(entry_of(row).queued, cursor.runs_read);
  };
  sql_.each("SELECT * FROM entries WHERE owner = ? AND id > ? AND id <= ? AND packet_id = 0 ORDER BY id", visit_row,
            range.owner, range.after, range.last);
  visit_tail_up_to(range.last);
}

void Answers::answer(const query::Page& page) {
  static_assert(page_bytes_max <= query::Page::piece_bytes_max);
  std::size_t count = 0;
  std::size_t bytes = 0;
  for_each_waiting(page.range, true, [&](const record::Enqueue& entry, std::size_t runs_read) {
    emit_with_message(entry.message, record::Body{entry.message}, query::Page::piece_bytes_max);
    channel_.emit(record::Entry{entry});
    tails_.note_fetched(key_of(entry));
    bytes += entry.size + entry.subscription_ids.size();
    return ++count < page_entries_max && bytes < page_bytes_max && runs_read < runs_read_max;
  });
}

void Answers::answer(const query::Pieces& pieces) {
  const std::uint64_t key = sql_.number("SELECT pieces FROM messages WHERE id = ?", pieces.message).value_or(0);
  emit_pieces(key, {pieces.offset, pieces.offset + asked_piece_bytes});
}

protocol::Scan Answers::answer(const query::Expired& expired) {
  std::size_t count = 0;
  std::size_t scanned = 0;
  protocol::Scan scan;
  StoredTime& next = scan.next_expiry;
  const auto emit = [&](record::Enqueue entry, std::size_t /*runs_read*/) {
    const StoredTime at = entry.expires_at;
    const bool has_expired = at != 0 && at < expired.now;
    if (has_expired && ++count <= expired_entries_max) {
      entry.subscription_ids = {};
      channel_.emit(record::Entry{entry});
    } else if (at != 0 && (next == 0 || at < next)) {
      next = at;
    }
    scan.paused_after = ++scanned == scanned_entries_max && count <= expired_entries_max ? entry.entry : 0;
    return count <= expired_entries_max && scan.paused_after == 0;
  };
  for_each_waiting(expired.range, tails_.may_expire(expired.range.owner), emit);
  return scan;
}

}  // namespace ternmq::storage::worker
