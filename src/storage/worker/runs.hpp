// Runs: lists of packed entries that are sorted by owner and entry, and stored in blocks of a page.
#pragma once
#include <map>
#include <vector>

#include "platform/packed_entries.hpp"
#include "storage/worker/sql.hpp"

namespace ternmq::storage::worker {

using EntryKey = std::pair<record::OwnerId, record::EntryId>;
inline EntryKey key_of(const record::Enqueue& entry) { return {entry.owner, entry.entry}; }
// The disk space that an entry would pin if its message were not shared.
inline std::uint64_t weight_of(const record::Enqueue& entry) { return std::uint64_t{entry.size} + 8; }

struct Run {
  std::uint64_t first_block = 0;
  std::uint64_t blocks = 0;  // The row after them has the fences.
  std::uint64_t bytes = 0;
  std::uint64_t weight = 0;
  std::uint64_t garbage = 0;     // The weight of the entries that have left their queues.
  bool is_estimate = false;      // Whether `garbage` is an estimate.
  bool is_changed = false;       // Since its row was written.
  std::vector<EntryKey> fences;  // The first key of each block. Read when they are needed.
};

// A later run has later entries, and a higher position.
class Runs : Pinned {
 public:
  using Position = std::uint64_t;

  // It keeps a copy of its block, so the run may change meanwhile.
  class Reader {
   public:
    Reader(Sql& sql, const Run& run, std::uint64_t first_index = 0)
        : sql_(&sql), next_block_(run.first_block + first_index), end_block_(run.first_block + run.blocks) {}
    Reader(const Reader&) = delete;
    Reader(Reader&&) = default;
    Reader& operator=(const Reader&) = delete;
    Reader& operator=(Reader&&) = default;
    ~Reader() = default;

    // Valid until the next call. Null at the end.
    const record::Enqueue* next() {
      const record::Enqueue* const entry = unpacker_.next();
      return entry != nullptr ? entry : next_from_next_block();
    }
    [[nodiscard]] std::uint64_t block() const { return next_block_ - 1; }

   private:
    const record::Enqueue* next_from_next_block();

    Sql* sql_;
    std::uint64_t next_block_;
    std::uint64_t end_block_;
    std::vector<std::uint8_t> bytes_;
    record::EntryUnpacker unpacker_;
  };

  // One at a time. The entries must come in order.
  class Writer : Pinned {
   public:
    explicit Writer(Runs& runs);
    void add(const record::Enqueue& entry);
    // Creates no run if no entry was added.
    void finish(Position position);

   private:
    void end_block();

    Runs& runs_;
    Run run_;
    record::EntryPacker block_;
    record::EntryPacker fences_;
  };

  Runs(Sql& sql, std::size_t fence_bytes_max) : sql_(sql), fence_bytes_max_(fence_bytes_max) {}

  void open();
  void write_out();

  // Starts in the block where the key would be.
  [[nodiscard]] Reader seek(Run& run, EntryKey key);
  void erase_entry(Run& run, std::uint64_t block, EntryKey key);
  void erase(Position position);

  std::map<Position, Run> all;

 private:
  Sql& sql_;
  std::size_t fence_bytes_max_;
  std::size_t fence_bytes_ = 0;
};

}  // namespace ternmq::storage::worker
