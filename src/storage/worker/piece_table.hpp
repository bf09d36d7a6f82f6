// The starts of bodies that are too large for one record. Each has a key; 0 stands for none.
#pragma once
#include "platform/records.hpp"
#include "storage/worker/sql.hpp"

namespace ternmq::storage::worker {

class PieceTable : Pinned {
 public:
  // The pieces that still lack their record.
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
  // They are left to the sweep.
  void drop(std::uint64_t key);

  [[nodiscard]] bool must_sweep() const { return has_dropped_; }
  // Deletes one piece.
  void sweep_some();

 private:
  [[nodiscard]] std::uint64_t unused_key() { return sql_.number("SELECT max(body) FROM pieces").value_or(0) + 1; }
  // If it follows the body's last.
  void extend(Unclaimed& body, const record::Piece& piece);
  [[nodiscard]] Unclaimed find_staged(record::BodyId id);

  Sql& sql_;
  Unclaimed unclaimed_;
  bool has_dropped_ = false;
};

}  // namespace ternmq::storage::worker
