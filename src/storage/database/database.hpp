// The broker's side of the database. It calls the worker and does its disk I/O, restricted to the database and WAL.
#pragma once
#include <functional>
#include <vector>

#include "storage/database/room_budget.hpp"
#include "storage/database/worker_protocol.hpp"
#include "storage/volume/engine_deps.hpp"

namespace ternmq::storage {

inline constexpr auto worker_call_limit = std::chrono::seconds{30};

// Verifies the pages' checksums. It skips the lock page at 1 GiB, which SQLite never writes.
[[nodiscard]] Outcome<> check_pages(Bytes pages, std::uint64_t first, FileName file);
// Makes the WAL an empty one.
[[nodiscard]] Outcome<> reset_wal(Volume& volume);
// Releases what follows the WAL's last commit. No worker may have it open.
[[nodiscard]] Outcome<> trim_wal(Volume& volume);

// The worker's replies are untrusted. After any fault, call `open` before anything else.
class Database : Pinned {
 public:
  Database(const EngineDeps& deps, const RoomBudget& room)
      : volume_(deps.volume), link_(deps.worker), host_(deps.host), room_(room) {}

  // Starts a fresh worker, which recovers from its WAL.
  [[nodiscard]] Outcome<protocol::Progress> open(bool is_new);
  // Afterwards, `usage().taken_bytes` says how many bytes were applied.
  [[nodiscard]] Outcome<> apply(Bytes records);
  [[nodiscard]] Outcome<> sweep(protocol::Sweep sweep);
  [[nodiscard]] Outcome<> commit(const protocol::Progress& progress);
  // Call after a commit. The database file is then complete without the WAL, and unchanged until the next checkpoint.
  [[nodiscard]] Outcome<> checkpoint(std::uint32_t vacuum_pages);
  // Makes what was committed durable, without a checkpoint.
  [[nodiscard]] Outcome<> flush_wal();
  [[nodiscard]] Outcome<> verify();

  [[nodiscard]] Outcome<StoredState> load();
  [[nodiscard]] Outcome<> answer(const query::Page& page, StoreReply& reply);
  [[nodiscard]] Outcome<> answer(const query::Pieces& pieces, StoreReply& reply);
  // False if the scan is unfinished: call it again with the same arguments.
  [[nodiscard]] Outcome<bool> answer(query::Expired& expired, StoreReply& reply);

  // As of the last call that changed something.
  [[nodiscard]] const protocol::Usage& usage() const { return usage_; }
  [[nodiscard]] std::uint64_t wal_bytes() const { return wal_end_; }

  // Called with pages of the database file before they are overwritten.
  std::function<void(Span pages)> before_writing;

 private:
  struct Results {
    std::vector<Buffer> chunks;
    std::uint64_t room = 0;  // How many more bytes the worker may emit.
  };

  // The returned bytes are valid until the next call.
  [[nodiscard]] Outcome<Bytes> call(protocol::Opcode opcode, Bytes payload, Results* results = nullptr);
  template <typename Result>
  [[nodiscard]] Outcome<Result> call_for(protocol::Opcode opcode, Bytes payload, Results* results = nullptr);
  [[nodiscard]] Outcome<> change(protocol::Opcode opcode, Bytes payload);
  [[nodiscard]] Outcome<protocol::Scan> ask(protocol::Opcode opcode, Bytes payload, StoreReply& reply);
  [[nodiscard]] Outcome<protocol::Head> take_turn(Duration& time_left);
  [[nodiscard]] std::uint64_t untimed_reads_of(protocol::Opcode opcode) const;
  [[nodiscard]] bool is_allowed(const protocol::Head& request, protocol::Opcode call);
  // Leaves the answer's bytes in `payload_`.
  [[nodiscard]] Outcome<> serve(const protocol::Head& request);
  [[nodiscard]] Outcome<> read(const protocol::Head& request);
  [[nodiscard]] Outcome<> write(const protocol::Head& request);

  Volume& volume_;
  WorkerLink& link_;
  Host& host_;
  const RoomBudget& room_;
  std::vector<std::uint8_t> payload_;
  protocol::Usage usage_;
  bool is_new_ = false;
  // SQLite verifies its WAL only during recovery. These checksums guard each block after that; 0 means unknown.
  std::vector<std::uint32_t> wal_crcs_;
  std::uint64_t wal_end_ = 0;
  bool wal_is_unsure_ = false;  // The WAL's content may be only in a cache, so the next flush rewrites it.
};

}  // namespace ternmq::storage
