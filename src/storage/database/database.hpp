// The broker's side of the database: it calls the worker, and does the worker's disk I/O, on two files alone.
#pragma once
#include <functional>
#include <vector>

#include "storage/database/room_budget.hpp"
#include "storage/database/worker_protocol.hpp"
#include "storage/volume/engine_deps.hpp"

namespace ternmq::storage {

inline constexpr auto worker_call_limit = std::chrono::seconds{30};

// Whether the pages are as they were written. SQLite never writes the one at 1 GiB.
[[nodiscard]] Outcome<> check_pages(Bytes pages, std::uint64_t first, FileName file);
// Makes the WAL an empty one.
[[nodiscard]] Outcome<> reset_wal(Volume& volume);
// Releases what follows the WAL's last commit. No worker may have it open.
[[nodiscard]] Outcome<> trim_wal(Volume& volume);

// Nothing that the worker says is trusted. After any fault, `open` must come next.
class Database : Pinned {
 public:
  Database(const EngineDeps& deps, const RoomBudget& room)
      : volume_(deps.volume), link_(deps.worker), host_(deps.host), room_(room) {}

  // Starts a fresh worker, which recovers from its WAL.
  [[nodiscard]] Outcome<protocol::Progress> open(bool is_new);
  // `usage` then says how much it took.
  [[nodiscard]] Outcome<> apply(Bytes records);
  [[nodiscard]] Outcome<> sweep(protocol::Sweep sweep);
  [[nodiscard]] Outcome<> commit(const protocol::Progress& progress);
  // After a commit. The database's file is then whole by itself, and does not change before the next checkpoint.
  [[nodiscard]] Outcome<> checkpoint(std::uint32_t vacuum_pages);
  // Makes what was committed durable, without a checkpoint.
  [[nodiscard]] Outcome<> flush_wal();
  [[nodiscard]] Outcome<> verify();

  [[nodiscard]] Outcome<StoredState> load();
  [[nodiscard]] Outcome<> answer(const query::Page& page, StoreReply& reply);
  [[nodiscard]] Outcome<> answer(const query::Pieces& pieces, StoreReply& reply);
  // False if it must be called again, with the same two.
  [[nodiscard]] Outcome<bool> answer(query::Expired& expired, StoreReply& reply);

  // As of the last call that changed something.
  [[nodiscard]] const protocol::Usage& usage() const { return usage_; }
  [[nodiscard]] std::uint64_t wal_bytes() const { return wal_end_; }

  // Is told of pages of the database's file before they change.
  std::function<void(Span pages)> before_writing;

 private:
  struct Results {
    std::vector<Buffer> chunks;
    std::uint64_t room = 0;  // For further bytes.
  };

  // The bytes that it ends with are valid until the next.
  [[nodiscard]] Outcome<Bytes> call(protocol::Word word, Bytes payload, Results* results = nullptr);
  template <typename Result>
  [[nodiscard]] Outcome<Result> call_for(protocol::Word word, Bytes payload, Results* results = nullptr);
  [[nodiscard]] Outcome<> change(protocol::Word word, Bytes payload);
  [[nodiscard]] Outcome<protocol::Scan> ask(protocol::Word word, Bytes payload, StoreReply& reply);
  [[nodiscard]] Outcome<protocol::Head> take_turn(Duration& time_left);
  [[nodiscard]] std::uint64_t untimed_reads_of(protocol::Word word) const;
  [[nodiscard]] bool is_allowed(const protocol::Head& request, protocol::Word call);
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
  // SQLite checks its WAL only when it recovers. These guard each block from then on; 0 is unknown.
  std::vector<std::uint32_t> wal_crcs_;
  std::uint64_t wal_end_ = 0;
  bool wal_is_unsure_ = false;  // What the worker recovered from may be in a cache alone.
};

}  // namespace ternmq::storage
