// Streams a backup out of a store in chunks, and writes those to a copy. docs/formats.md has their format.
#pragma once
#include "base/buffer.hpp"
#include "storage/database/backups.hpp"
#include "storage/journal/frames.hpp"

namespace ternmq::storage {

// Sends a snapshot of the database file and the telemetry log while both keep changing. A page that is about to change
// before it is sent is saved in the file `preserved`. The database file must not shrink meanwhile.
class BackupSender : Pinned {
 public:
  BackupSender(Volume& volume, const BackupHead& head);

  // Whether this chunk is the last.
  [[nodiscard]] Outcome<bool> next_chunk(Buffer& chunk);
  // Call before these pages change. `next_chunk` reports any failure.
  void preserve(Span pages);
  // The telemetry log must be kept from this position on.
  [[nodiscard]] std::uint64_t history_needed_from() const;

 private:
  // Each loads the next bytes to send into `held_`, if there are any.
  [[nodiscard]] Outcome<> load_next();
  [[nodiscard]] Outcome<> load_preserved_page();
  [[nodiscard]] Outcome<> load_frame();
  [[nodiscard]] Outcome<> load_pages();
  [[nodiscard]] Outcome<> read_pages(Span pages, std::vector<std::uint8_t>& out);

  enum class Phase : std::uint8_t { envelope, blank_head, content, done };

  Volume& volume_;
  BackupHead head_;
  FrameFile history_;
  FrameReader reader_{history_};
  PagesToCopy left_;
  Span history_left_;
  Span preserved_;  // The unsent part of the file `preserved`.
  Outcome<> preserving_;
  bool is_preserved_flushed_ = true;
  Phase phase_ = Phase::envelope;
  std::uint64_t chunks_ = 0;
  std::uint64_t damaged_bytes_ = 0;

  FileName held_file_{};
  std::uint64_t held_offset_ = 0;
  std::vector<std::uint8_t> held_;
  std::size_t held_sent_ = 0;
};

// Writes chunks unchanged into an empty volume, so it needs no key. The copy is valid only after the last chunk.
class BackupReceiver {
 public:
  explicit BackupReceiver(Volume& raw_volume) : volume_(raw_volume) {}

  // Returns whether the copy is complete and flushed.
  [[nodiscard]] Outcome<bool> add(Bytes chunk);
  // Bytes of the source's telemetry log that were damaged, and so are missing from the copy.
  [[nodiscard]] std::uint64_t damaged_bytes() const { return damaged_bytes_; }

 private:
  Volume& volume_;
  std::uint64_t chunks_ = 0;
  std::uint64_t damaged_bytes_ = 0;
};

}  // namespace ternmq::storage
