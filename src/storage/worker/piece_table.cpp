#include "storage/worker/piece_table.hpp"

namespace ternmq::storage::worker {

void PieceTable::open(Unclaimed unclaimed) {
  unclaimed_ = unclaimed;
  has_dropped_ = sql_.number("SELECT 1 FROM dropped_pieces").has_value();
}

void PieceTable::add(const record::Piece& piece) {
  if (piece.offset == 0) {
    drop_unclaimed();
    unclaimed_ = {sql_.number("SELECT max(body) FROM pieces").value_or(0) + 1};
  }
  if (unclaimed_.key != 0 && piece.offset == unclaimed_.size) {
    sql_.run("INSERT OR REPLACE INTO pieces VALUES (?, ?, ?)", unclaimed_.key, piece.offset, piece.bytes);
    unclaimed_.size += piece.bytes.size();
  }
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

// A key is free for another body once its last piece is gone, so its mark goes in the same step.
void PieceTable::sweep_some() {
  const std::optional<std::uint64_t> key = sql_.number("SELECT body FROM dropped_pieces");
  if (key) {
    sql_.run("DELETE FROM pieces WHERE rowid = (SELECT rowid FROM pieces WHERE body = ? LIMIT 1)", *key);
    sql_.run("DELETE FROM dropped_pieces WHERE body = ?1 AND NOT EXISTS (SELECT 1 FROM pieces WHERE body = ?1)", *key);
  }
  has_dropped_ = key.has_value();
}

}  // namespace ternmq::storage::worker
