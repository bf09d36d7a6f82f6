// The few files that storage keeps, wherever they live: in a data directory, on a raw disk, or in a test.
#pragma once
#include <algorithm>
#include <array>
#include <cstdint>
#include <expected>
#include <string>
#include <string_view>
#include <vector>

#include "base/bytes.hpp"
#include "base/pinned.hpp"
#include "storage/volume/bounds.hpp"

namespace ternmq::storage {

// These numbers are stored on disk. `envelope` says whether the others are encrypted, and is always plain. `control`
// holds the manifest.
enum class FileName : std::uint8_t {
  envelope,
  control,
  database,
  wal,
  backup_a,
  backup_b,
  damaged,
  journal,
  telemetry,
  preserved
};
inline constexpr auto file_names = std::to_array<std::string_view>(
    {"envelope", "control", "database", "wal", "backup-a", "backup-b", "damaged", "journal", "telemetry", "preserved"});

constexpr std::string_view name_of(FileName file) { return file_names[static_cast<std::size_t>(file)]; }

struct Fault {
  enum class Cause : std::uint8_t { failed, no_room, damaged, worker, in_use };

  std::string text;  // In plain words, for the user.
  Cause cause = Cause::failed;
};

template <typename Value = void>
using Outcome = std::expected<Value, Fault>;

// Leaves the calling function with the outcome's fault, if it has one.
#define TERNMQ_TRY(outcome)                                     \
  do {                                                          \
    if (auto tried_outcome = (outcome); !tried_outcome) {       \
      return std::unexpected(std::move(tried_outcome.error())); \
    }                                                           \
  } while (false)

inline std::unexpected<Fault> fail(std::string text, Fault::Cause cause = Fault::Cause::failed) {
  return std::unexpected(Fault{std::move(text), cause});
}

// Moves the outcome's value, if it has one.
template <typename Value, typename Target>
[[nodiscard]] Outcome<> take(Outcome<Value> outcome, Target& target) {
  if (!outcome) {
    return std::unexpected(std::move(outcome.error()));
  }
  target = std::move(*outcome);
  return {};
}

// Tries an idempotent operation up to three times, since a disk or its connection can fail briefly.
template <typename Attempt>
auto with_retries(Attempt attempt) {
  auto outcome = attempt();
  for (int left = 2; left > 0 && !outcome && outcome.error().cause == Fault::Cause::failed; --left) {
    outcome = attempt();
  }
  return outcome;
}

struct Span {
  std::uint64_t begin = 0;
  std::uint64_t end = 0;

  [[nodiscard]] bool empty() const { return begin >= end; }
  [[nodiscard]] std::uint64_t size() const { return empty() ? 0 : end - begin; }
  bool operator==(const Span&) const = default;
};

struct Room {
  std::uint64_t free_bytes = 0;
  std::uint64_t total_bytes = 0;
  bool is_shared = false;             // A file system, which others use too.
  std::uint64_t set_aside_bytes = 0;  // The part of `free_bytes` that is preallocated for the store.
};

// Calls are synchronous. A volume that the engine's two tasks share must be safe for both: only one of them writes a
// given file, but the other may read it or release its old parts. After a power cut, each sector written since its
// file's last flush is either old or new, in any mix.
class Volume : Pinned {
 public:
  virtual ~Volume() = default;

  // Bytes that were never written, or were released, have undefined content, which may be stale data.
  [[nodiscard]] virtual Outcome<> read(FileName file, std::uint64_t offset, MutableBytes out) = 0;
  // Allocates space as needed. Offsets stay below 2^60.
  [[nodiscard]] virtual Outcome<> write(FileName file, std::uint64_t offset, Bytes bytes) = 0;
  // After a failure, all that was written since the last good flush must be written again.
  [[nodiscard]] virtual Outcome<> flush(FileName file) = 0;
  // Starts writeback, so that the next flush is short. It does not guarantee durability.
  [[nodiscard]] virtual Outcome<> write_back(FileName file) { return flush(file); }

  // Covers all that was written and not released. It may be wider, up to whole segments.
  [[nodiscard]] virtual Span span(FileName file) = 0;
  // Releases the whole segments outside `wanted`: all of them if it is empty. A power cut can bring any of them back.
  [[nodiscard]] virtual Outcome<> keep(FileName file, Span wanted) = 0;

  // Also detects that the disk has grown, so it is called about once a second.
  [[nodiscard]] virtual Room room() = 0;
  // Reserves up to this much free space against other programs. Writes use it once the disk is otherwise full.
  virtual void set_aside(std::uint64_t /*bytes*/) {}

  // Encrypts the bytes in place, as they would be stored at that offset.
  [[nodiscard]] virtual Outcome<> encrypt(FileName /*file*/, std::uint64_t /*offset*/, MutableBytes /*bytes*/) {
    return {};
  }

  [[nodiscard]] Outcome<> write_and_flush(FileName file, std::uint64_t offset, Bytes bytes) {
    TERNMQ_TRY(write(file, offset, bytes));
    return flush(file);
  }

  // Rewrites a range, so that the disk has what reads return. A flush is not enough: after a failed one, in this
  // process or an earlier one, the cache keeps returning the lost data. The bytes are the same, so a torn write is
  // harmless.
  [[nodiscard]] Outcome<> write_again(FileName file, Span span) {
    std::vector<std::uint8_t> piece;
    for (std::uint64_t at = span.begin; at < span.end; at += piece.size()) {
      piece.resize(std::min<std::uint64_t>(64 * block_bytes, span.end - at));
      TERNMQ_TRY(read(file, at, piece));
      TERNMQ_TRY(write(file, at, piece));
    }
    return flush(file);
  }
};

}  // namespace ternmq::storage
