// The messages that the broker and the worker exchange in their shared window: a header, then `size` bytes.
#pragma once
#include "platform/store.hpp"
#include "storage/volume/worker_link.hpp"

namespace ternmq::storage::protocol {

// The broker makes a call. Until the worker returns from it, the worker may make requests, which the broker answers.
enum class Opcode : std::uint8_t {
  // Calls, each with its argument and its result. The header's `offset` carries the slice size: see RoomBudget.
  open,        // Opening -> Progress.
  apply,       // Records -> Usage.
  sweep,       // Sweep -> Usage. Deletes some garbage.
  commit,      // Progress -> Usage.
  checkpoint,  // How many free pages to vacuum first, at most -> Usage.
  load,        // Nothing -> the highest id.
  page,        // query::Page -> Scan.
  expired,     // query::Expired -> Scan.
  pieces,      // query::Pieces -> Scan.
  verify,      // SQLite checks its own structure.
  // Requests.
  read,
  write,
  flush,
  size,
  emit,  // Whole records, which are the call's result.
  // The status of a call or a request. A failed call carries its error text.
  done,
  failed,
  damaged,
};

struct Head {
  Opcode opcode{};
  FileName file{};
  std::uint64_t offset = 0;
  std::uint32_t wanted = 0;  // The number of bytes that a read asks for.
  std::uint32_t size = 0;
  static auto fields(auto& it) { return std::tie(it.opcode, it.file, it.offset, it.wanted, it.size); }
};

inline constexpr std::size_t head_bytes = 64;
inline constexpr std::size_t payload_bytes_max = window_bytes - head_bytes;

struct Opening {
  bool is_new = false;
  std::uint64_t memory_bytes = 0;
  std::uint64_t seed = 0;
  static auto fields(auto& it) { return std::tie(it.is_new, it.memory_bytes, it.seed); }
};

// Committed together with the state that it describes.
struct Progress {
  std::uint64_t applied = 0;        // The journal before this is in the database.
  std::uint64_t readings_from = 0;  // The journal's readings before this are in the telemetry log.
  std::uint32_t within = 0;         // How many bytes of the frame at `applied` are in the database too.
  static auto fields(auto& it) { return std::tie(it.applied, it.readings_from, it.within); }
  bool operator==(const Progress&) const = default;
};

struct Usage {
  std::uint32_t pages = 0;
  std::uint32_t free_pages = 0;
  std::uint32_t waiting_bytes = 0;  // Buffered in memory, not yet in a table.
  std::uint32_t taken_bytes = 0;    // How much of an `apply` was consumed. The rest must be sent again.
  bool must_commit = false;         // The transaction has reached its size limit.
  bool must_sweep = false;
  bool has_garbage = false;  // A sweep with `needs_room` would free something.
  bool has_estimate = false;

  [[nodiscard]] std::uint64_t bytes() const { return std::uint64_t{pages - free_pages} * block_bytes + waiting_bytes; }
  static auto fields(auto& it) {
    return std::tie(it.pages, it.free_pages, it.waiting_bytes, it.taken_bytes, it.must_commit, it.must_sweep,
                    it.has_garbage, it.has_estimate);
  }
};

struct Sweep {
  bool needs_room = false;  // If false, only what is mostly garbage is compacted.
  bool recounts = false;    // Also replace one estimate of garbage with an exact count.
  static auto fields(auto& it) { return std::tie(it.needs_room, it.recounts); }
};

struct Scan {
  StoredTime next_expiry = 0;
  record::EntryId paused_after = 0;  // If not 0, the scan is unfinished and resumes after this entry.
  static auto fields(auto& it) { return std::tie(it.next_expiry, it.paused_after); }
};

inline void put(MutableBytes window, Head head, Bytes payload) {
  head.size = static_cast<std::uint32_t>(payload.size());
  fields::write(window.data(), head);
  copy_bytes(window.data() + head_bytes, payload);
}

template <typename T>
std::vector<std::uint8_t> encode(const T& value) {
  std::vector<std::uint8_t> bytes(fields::size_of(value));
  fields::write(bytes.data(), value);
  return bytes;
}

template <typename T>
std::optional<T> decode(Bytes bytes) {
  T value{};
  return fields::read(bytes, value) && bytes.empty() ? std::optional{value} : std::nullopt;
}

}  // namespace ternmq::storage::protocol
