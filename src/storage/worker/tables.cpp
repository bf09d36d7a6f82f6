#include "storage/worker/tables.hpp"

#include "storage/volume/checksum.hpp"

namespace ternmq::storage::worker {
namespace {

// A `record` or `content` column has those fields as the journal has them.
constexpr const char* schema = R"(
  PRAGMA page_size = 4096;
  PRAGMA journal_mode = MEMORY;
  PRAGMA auto_vacuum = INCREMENTAL;
  PRAGMA journal_mode = WAL;
  BEGIN;
  CREATE TABLE progress (applied, readings_from, highest_id, open_pieces, open_size);
  INSERT INTO progress VALUES (0, 0, 0, 0, 0);
  CREATE TABLE owners (id INTEGER PRIMARY KEY, is_group, expiry_s, left_at, record);
  CREATE TABLE subscriptions (owner, filter, qos, no_local, retain_as_published, identifier, awaits_retained,
                              PRIMARY KEY (owner, filter)) WITHOUT ROWID;
  CREATE TABLE wills (owner INTEGER PRIMARY KEY, pieces, record);
  CREATE TABLE received (owner, packet_id, PRIMARY KEY (owner, packet_id)) WITHOUT ROWID;
  CREATE TABLE messages (id INTEGER PRIMARY KEY, refs, pieces, content);
  CREATE TABLE unrouted (serial INTEGER PRIMARY KEY, message UNIQUE, publisher, purpose);
  CREATE TABLE entries (owner, id, message, size, payload_size, expires_at, qos, retain, subscription_ids, packet_id,
                        PRIMARY KEY (owner, id)) WITHOUT ROWID;
  CREATE TABLE pieces (body, start, bytes, UNIQUE (body, start));
  COMMIT;
)";

// A database of an earlier format gains these with its next commit.
constexpr const char* later_tables = R"(
  CREATE TABLE IF NOT EXISTS ended (owner INTEGER PRIMARY KEY);
  CREATE TABLE IF NOT EXISTS partial (id INTEGER PRIMARY KEY, within);
  CREATE TABLE IF NOT EXISTS dropped_pieces (body INTEGER PRIMARY KEY);
  CREATE TABLE IF NOT EXISTS recipients (message, list);
  CREATE INDEX IF NOT EXISTS recipients_by_message ON recipients (message);
  CREATE TABLE IF NOT EXISTS retained_log (id INTEGER PRIMARY KEY, bytes);
  CREATE TABLE IF NOT EXISTS runs (position INTEGER PRIMARY KEY, first_block, blocks, bytes, weight, garbage, is_estimate);
  CREATE TABLE IF NOT EXISTS runs_state (id INTEGER PRIMARY KEY, next_position, in_snapshot, first_head_row);
  CREATE TABLE IF NOT EXISTS blocks (id INTEGER PRIMARY KEY, entries);
  CREATE TABLE IF NOT EXISTS heads (id INTEGER PRIMARY KEY, list);
  CREATE TABLE IF NOT EXISTS releases (id INTEGER PRIMARY KEY, list);
  CREATE TABLE IF NOT EXISTS staged (id INTEGER PRIMARY KEY, body, size);
)";

// The journal has all that a lost transaction had, so only a checkpoint flushes.
constexpr const char* settings = R"(
  PRAGMA synchronous = NORMAL;
  PRAGMA wal_autocheckpoint = 0;
  PRAGMA secure_delete = OFF;
  PRAGMA temp_store = MEMORY;
  PRAGMA cell_size_check = ON;
)";

// Work is counted in packed entries. A call ends after about 10 ms of it.
constexpr std::size_t row_work = 16;
constexpr std::size_t call_work_max = 4096 * row_work;

}  // namespace

protocol::Progress Tables::open(bool is_new) {
  sql_.run_script("PRAGMA locking_mode = EXCLUSIVE");
  if (is_new && !sql_.failure()) {
    int reserved = stamp_bytes;
    sql_.check(sqlite3_file_control(sql_.handle(), "main", SQLITE_FCNTL_RESERVE_BYTES, &reserved));
    sql_.run_script(schema);
  }
  sql_.run_script(settings);
  std::optional<protocol::Progress> progress;
  PieceTable::Unclaimed unclaimed;
  sql_.each("SELECT * FROM progress", [&](Sql::Row row) {
    progress = {row.number(0), row.number(1)};
    highest_id_ = row.number(2);
    unclaimed = {row.number(3), row.number(4)};
    return false;
  });
  if (!progress) {
    sql_.fail({"the table progress is empty", true});
  }
  begin_next_transaction();
  sql_.run_script(later_tables);
  pieces_.open(unclaimed);
  releases_.open();
  tails_.open();
  queues_.open();
  retained_.open();
  protocol::Progress found = progress.value_or(protocol::Progress{});
  found.within = static_cast<std::uint32_t>(sql_.number("SELECT within FROM partial").value_or(0));
  return found;
}

void Tables::begin_next_transaction() {
  sql_.run("BEGIN");
  wal_written_before_ = vfs_.wal_written_bytes;
  changed_before_ = changed_bytes();
}

void Tables::set_slice(std::uint64_t bytes) {
  if (std::exchange(slice_, bytes) != bytes) {
    cache_bytes_ = std::min<std::uint64_t>(memory_bytes_ / 4, bytes / 2);
    sql_.run_script(("PRAGMA cache_size = " + std::to_string(cache_bytes_ / block_bytes)).c_str());
    queues_.set_slice(bytes);
    tails_.set_slice(bytes);
  }
}

void Tables::commit(const protocol::Progress& progress) {
  queues_.write_out();
  tails_.write_out();
  retained_.write_out();
  sql_.run(
      "UPDATE progress SET (applied, readings_from, highest_id, open_pieces, open_size) = "
      "(?, ?, ?, ?, ?)",
      progress.applied, progress.readings_from, highest_id(), pieces_.unclaimed().key, pieces_.unclaimed().size);
  sql_.run("INSERT OR REPLACE INTO partial VALUES (0, ?)", progress.within);
  sql_.run("COMMIT");
  begin_next_transaction();
}

// Incremental vacuum searches the freelist for each page. If little live data is left, a full VACUUM is cheaper.
bool Tables::is_worth_rebuilding() {
  const protocol::Usage now = usage();
  return now.free_pages > 4 * (now.pages - now.free_pages) && now.bytes() < std::min(slice_, memory_bytes_ / 8);
}

void Tables::checkpoint(std::uint32_t vacuum_pages) {
  const bool rebuilds = vacuum_pages != 0 && is_worth_rebuilding();
  if (vacuum_pages != 0 && !rebuilds) {
    sql_.run_script(("PRAGMA incremental_vacuum(" + std::to_string(vacuum_pages) + ")").c_str());
  }
  sql_.run("COMMIT");
  if (rebuilds) {
    sql_.run_script("VACUUM");
  }
  if (!sql_.failure()) {
    sql_.check(sqlite3_wal_checkpoint_v2(sql_.handle(), "main", SQLITE_CHECKPOINT_TRUNCATE, nullptr, nullptr));
  }
  begin_next_transaction();
}

protocol::Usage Tables::usage(std::size_t taken_bytes) {
  const std::uint64_t pages = sql_.number("PRAGMA page_count").value_or(0);
  const std::uint64_t free_pages = std::min(pages, sql_.number("PRAGMA freelist_count").value_or(0));
  queues_.set_database_bytes(pages * block_bytes);
  return {.pages = static_cast<std::uint32_t>(pages),
          .free_pages = static_cast<std::uint32_t>(free_pages),
          .waiting_bytes = static_cast<std::uint32_t>(queues_.bytes() + tails_.waiting_bytes()),
          .taken_bytes = static_cast<std::uint32_t>(taken_bytes),
          .must_commit = must_commit(),
          .must_sweep = must_sweep(),
          .has_garbage = retained_.has_garbage() || tails_.has_garbage(),
          .has_estimate = tails_.has_estimate()};
}

void Tables::sweep(protocol::Sweep sweep) {
  if (sweep.recounts) {
    tails_.recount_one();
  }
  for (std::size_t work = 0, more = 1; work < call_work_max && more != 0 && !must_commit() && !sql_.failure();
       work += more) {
    more = sweep_some(sweep.needs_room);
    queues_.write_out_if_due();
  }
}

// Steps that free pages come before those that only find more to free.
std::size_t Tables::sweep_some(bool needs_room) {
  if (pieces_.must_sweep()) {
    pieces_.sweep_some();
    return 64 * row_work;
  }
  if (queues_.must_sweep()) {
    return queues_.sweep_some() * row_work;
  }
  if (tails_.must_sweep() || (needs_room && tails_.has_garbage())) {
    return tails_.sweep_some() + row_work;
  }
  return retained_.must_sweep() || (needs_room && retained_.has_garbage()) ? retained_.sweep_some() * 4 + 8 * row_work
                                                                           : 0;
}

void Tables::verify() {
  sql_.each("PRAGMA quick_check(1)", [&](Sql::Row row) {
    if (to_text(row.bytes(0)) != "ok") {
      sql_.fail({std::string(to_text(row.bytes(0))), true});
    }
    return false;
  });
}

template <typename... Records>
bool Tables::apply_one_of(const record::Raw& raw) {
  const auto applies = [&](const auto& record) {
    if (record) {
      apply(*record, raw.body);
    }
    return record.has_value();
  };
  return ((raw.kind == Records::kind && applies(raw.as<Records>())) || ...);
}

std::size_t Tables::apply(Bytes records) {
  using namespace record;
  const std::size_t size = records.size();
  work_ = 0;
  while (const auto raw = record::take(records)) {
    if (!apply_one_of<Message, Enqueue, Append, Sent, Dequeue, Routed, Released, Received, Completed, Retain, Unretain,
                      Piece, Session, Disconnected, Group, End, Subscribe, Unsubscribe, Scanned, Will, WillGone,
                      TransferFromGroup, StagedPiece, UseStaged, DropStaged>(*raw)) {
      sql_.fail({"the journal has a record that this version does not know"});
    }
    if (raw->kind != Kind::piece && raw->kind != Kind::use_staged) {
      pieces_.drop_unclaimed();
    }
    queues_.write_out_if_due();
    work_ += row_work / 2;
    if (work_ >= call_work_max || must_commit()) {
      return size - records.size();
    }
  }
  return size;
}

void Tables::apply(const record::Piece& piece, Bytes /*body*/) { pieces_.add(piece); }

void Tables::apply(const record::StagedPiece& staged, Bytes /*body*/) {
  note_id(staged.body);
  pieces_.add(staged);
}

void Tables::apply(const record::UseStaged& use, Bytes /*body*/) { pieces_.use_staged(use.body); }

void Tables::apply(const record::DropStaged& drop, Bytes /*body*/) { pieces_.drop_staged(drop.body); }

void Tables::apply(const record::Session& session, Bytes body) {
  note_id(session.owner);
  sql_.run("INSERT OR REPLACE INTO owners VALUES (?, 0, ?, ?, ?)", session.owner, session.expiry_s, session.left_at,
           body);
}

void Tables::apply(const record::Disconnected& left, Bytes /*body*/) {
  sql_.run("UPDATE owners SET expiry_s = ?2, left_at = ?3 WHERE id = ?1", left.owner, left.expiry_s, left.left_at);
}

void Tables::apply(const record::Group& group, Bytes body) {
  note_id(group.owner);
  sql_.run("INSERT OR REPLACE INTO owners VALUES (?, 1, 0, 0, ?)", group.owner, body);
}

void Tables::apply(const record::End& end, Bytes body) {
  sql_.run("DELETE FROM owners WHERE id = ?", end.owner);
  sql_.run("DELETE FROM subscriptions WHERE owner = ?", end.owner);
  sql_.run("DELETE FROM received WHERE owner = ?", end.owner);
  apply(record::WillGone{end.owner}, body);
  queues_.end(end.owner);
}

void Tables::apply(const record::Subscribe& subscribe, Bytes /*body*/) {
  sql_.run("INSERT OR REPLACE INTO subscriptions SELECT id, ?2, ?3, ?4, ?5, ?6, ?7 FROM owners WHERE id = ?1",
           subscribe.owner, subscribe.filter, subscribe.qos, subscribe.no_local, subscribe.retain_as_published,
           subscribe.identifier, subscribe.awaits_retained);
}

void Tables::apply(const record::Unsubscribe& unsubscribe, Bytes /*body*/) {
  sql_.run("DELETE FROM subscriptions WHERE owner = ? AND filter = ?", unsubscribe.owner, unsubscribe.filter);
}

void Tables::apply(const record::Scanned& scanned, Bytes /*body*/) {
  sql_.run("UPDATE subscriptions SET awaits_retained = 0 WHERE owner = ? AND awaits_retained", scanned.owner);
}

void Tables::apply(const record::Will& will, Bytes body) {
  apply(record::WillGone{will.owner}, body);
  const auto pieces = pieces_.claim(will.content);
  if (pieces && !sql_.run("INSERT INTO wills SELECT id, ?2, ?3 FROM owners WHERE id = ?1", will.owner, *pieces, body)) {
    pieces_.drop(*pieces);
  }
}

void Tables::apply(const record::WillGone& gone, Bytes /*body*/) {
  if (const auto pieces = sql_.number("SELECT pieces FROM wills WHERE owner = ?", gone.owner)) {
    pieces_.drop(*pieces);
    sql_.run("DELETE FROM wills WHERE owner = ?", gone.owner);
  }
}

void Tables::apply(const record::Message& message, Bytes body) {
  note_id(message.id);
  if (const auto pieces = pieces_.claim(message.content)) {
    queues_.add(message, *pieces);
  }
  if (message.packet_id != mqtt::PacketId{}) {
    apply(record::Received{message.publisher, message.packet_id}, body);
  }
  if (message.purpose == record::Purpose::will) {
    apply(record::WillGone{message.publisher}, body);
  }
}

void Tables::apply(const record::Routed& routed, Bytes /*body*/) {
  // Damage can lose some of its messages. If more than this are missing, the count itself is wrong.
  constexpr std::uint32_t missing_max = 1 << 17;
  for (std::uint64_t index = 0, missing = 0; index < routed.count && missing < missing_max; ++index) {
    missing += queues_.route(routed.first + index * routed.step) ? 0U : 1U;
  }
}

void Tables::apply(const record::Enqueue& entry, Bytes /*body*/) {
  note_id(entry.entry);
  queues_.add(entry);
}

void Tables::apply(const record::Append& append, Bytes /*body*/) { work_ += 2 * queues_.add(append); }

void Tables::apply(const record::TransferFromGroup& claim, Bytes body) {
  apply(claim.member_entry, body);
  queues_.change(claim.group_entry);
}

void Tables::apply(const record::Received& received, Bytes /*body*/) {
  sql_.run("INSERT OR IGNORE INTO received SELECT id, ?2 FROM owners WHERE id = ?1", received.owner,
           received.packet_id);
}

void Tables::apply(const record::Completed& completed, Bytes /*body*/) {
  sql_.run("DELETE FROM received WHERE owner = ? AND packet_id = ?", completed.owner, completed.packet_id);
}

void Tables::apply(const record::Retain& retain, Bytes /*body*/) {
  queues_.note_given(retain.message, 0);
  if (const auto pieces = pieces_.claim(retain.content)) {
    retained_.set(retain.content, *pieces);
  } else {
    retained_.erase(retain.content.topic);
  }
}

void Tables::apply(const record::Unretain& unretain, Bytes /*body*/) {
  queues_.note_given(unretain.message, 0);
  retained_.erase(unretain.topic);
}

}  // namespace ternmq::storage::worker
