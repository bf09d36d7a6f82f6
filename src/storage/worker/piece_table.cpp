#include "storage/worker/piece_table.hpp"

namespace ternmq::storage::worker {

void PieceTable::open(Unclaimed unclaimed) {
  unclaimed_ = unclaimed;
  has_dropped_ = sql_.number("SELECT 1 FROM dropped_pieces").has_value();
}

void PieceTable::extend(Unclaimed& body, const record::Piece& piece) {
  if (body.key != 0 && piece.offset == body.size) {
    sql_.run("INSERT OR REPLACE INTO pieces VALUES (?, ?, ?)", body.key, piece.offset, piece.bytes);
    body.size += piece.bytes.size();
  }
}

void PieceTable::add(const record::Piece& piece) {
  if (piece.offset == 0) {
    drop_unclaimed();
    unclaimed_ = {unused_key()};
  }
  extend(unclaimed_, piece);
}

PieceTable::Unclaimed PieceTable::find_staged(record::BodyId id) {
  Unclaimed body;
  const auto take = [&](Sql::Row row) {
    body = {row.number(0), row.number(1)};
    return false;
  };
  sql_.each("SELECT body, size FROM staged WHERE id = ?", take, id);
  return body;
}

void PieceTable::add(const record::StagedPiece& staged) {
  Unclaimed body = find_staged(staged.body);
  if (staged.piece.offset == 0) {
    drop(body.key);
    body = {unused_key()};
  }
  extend(body, staged.piece);
  sql_.run("INSERT OR REPLACE INTO staged VALUES (?, ?, ?)", staged.body, body.key, body.size);
}

void PieceTable::use_staged(record::BodyId id) {
  drop_unclaimed();
  unclaimed_ = find_staged(id);
  sql_.run("DELETE FROM staged WHERE id = ?", id);
}

void PieceTable::drop_staged(record::BodyId id) {
  has_dropped_ |= sql_.run("INSERT OR IGNORE INTO dropped_pieces SELECT body FROM staged WHERE ? IN (0, id)", id);
  sql_.run("DELETE FROM staged WHERE ? IN (0, id)", id);
}

std::optional<std::uint64_t> PieceTable::claim(const record::Content& content) {
  if (content.earlier_size == 0) {
    return 0;
  }
  const bool fits = unclaimed_.key != 0 && unclaimed_.size == content.earlier_size;
  return fits ? std::optional{std::exchange(unclaimed_.key, 0)} : std::nullopt;
}

void PieceTable::drop(std::uint64_t key) {
  if (key != 0) {
    sql_.run("INSERT OR IGNORE INTO dropped_pieces VALUES (?)", key);
    has_dropped_ = true;
  }
}

// A key can be reused once its last piece is gone, so its row in `dropped_pieces` must go in the same step.
void PieceTable::sweep_some() {
  const std::optional<std::uint64_t> key = sql_.number("SELECT body FROM dropped_pieces");
  if (key) {
    const bool had_piece =
        sql_.run("DELETE FROM pieces WHERE rowid = (SELECT rowid FROM pieces WHERE body = ? LIMIT 1)", *key);
    const bool is_done = sql_.run(
        "DELETE FROM dropped_pieces WHERE body = ?1 AND NOT EXISTS (SELECT 1 FROM pieces WHERE body = ?1)", *key);
    sql_.check_progress(had_piece || is_done);
  }
  has_dropped_ = key.has_value();
}

}  // namespace ternmq::storage::worker
