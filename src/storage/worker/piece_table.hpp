// Stores the leading pieces of bodies that are too large for one record. Each body has a key; 0 means no pieces.
#pragma once
#include "platform/records.hpp"
#include "storage/worker/sql.hpp"

namespace ternmq::storage::worker {

class PieceTable : Pinned {
 public:
  // Pieces whose final record has not been applied yet.
  struct Unclaimed {
    std::uint64_t key = 0;
    std::uint64_t size = 0;
  };

  explicit PieceTable(Sql& sql) : sql_(sql) {}

  void open(Unclaimed unclaimed);
  [[nodiscard]] const Unclaimed& unclaimed() const { return unclaimed_; }

  void add(const record::Piece& piece);
  void add(const record::StagedPiece& staged);
  // Its pieces become the unclaimed ones.
  void use_staged(record::BodyId id);
  void drop_staged(record::BodyId id);
  // The key of the content's pieces. Nothing if they were lost.
  [[nodiscard]] std::optional<std::uint64_t> claim(const record::Content& content);
  void drop_unclaimed() { drop(std::exchange(unclaimed_.key, 0)); }
  // Marks the pieces for deletion by the sweep.
  void drop(std::uint64_t key);

  [[nodiscard]] bool must_sweep() const { return has_dropped_; }
  // Deletes one piece.
  void sweep_some();

 private:
  [[nodiscard]] std::uint64_t unused_key() { return sql_.number("SELECT max(body) FROM pieces").value_or(0) + 1; }
  // Appends the piece, but only if it starts where the body ends.
  void extend(Unclaimed& body, const record::Piece& piece);
  [[nodiscard]] Unclaimed find_staged(record::BodyId id);

  Sql& sql_;
  Unclaimed unclaimed_;
  bool has_dropped_ = false;
};

}  // namespace ternmq::storage::worker
