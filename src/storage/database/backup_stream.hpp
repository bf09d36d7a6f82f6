// A backup on its way from a store to a copy elsewhere, as chunks. docs/formats.md has their format.
#pragma once
#include "base/buffer.hpp"
#include "storage/database/backups.hpp"
#include "storage/journal/frames.hpp"

namespace ternmq::storage {

// Sends the database's file and the telemetry log as they are when it is made, while both go on changing. Pages that
// change before they are sent wait in the file `preserved`. The database's file must not shrink meanwhile.
class BackupSender : Pinned {
 public:
  BackupSender(Volume& volume, const BackupHead& head);

  // Whether this chunk is the last.
  [[nodiscard]] Outcome<bool> next_chunk(Buffer& chunk);
  // Before these pages change. A failure is the next chunk's.
  void preserve(Span pages);
  // The log must be kept from here on.
  [[nodiscard]] std::uint64_t history_needed_from() const;

 private:
  // Each puts the next bytes to send in `held_`, if it has any.
  [[nodiscard]] Outcome<> hold_next();
  [[nodiscard]] Outcome<> hold_preserved_page();
  [[nodiscard]] Outcome<> hold_frame();
  [[nodiscard]] Outcome<> hold_pages();
  [[nodiscard]] Outcome<> read_pages(Span pages, std::vector<std::uint8_t>& out);

  enum class Phase : std::uint8_t { envelope, void_head, content, done };

  Volume& volume_;
  BackupHead head_;
  FrameFile history_;
  FrameReader reader_{history_};
  PagesToCopy left_;
  Span history_left_;
  Span preserved_;  // In that file.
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

// Writes chunks into an empty volume, as they are, so it needs no key. The copy has no backup in it until the last.
class BackupReceiver {
 public:
  explicit BackupReceiver(Volume& raw_volume) : volume_(raw_volume) {}

  // Whether the copy is now whole and flushed.
  [[nodiscard]] Outcome<bool> add(Bytes chunk);
  // Of the source's telemetry log, which the copy lacks too.
  [[nodiscard]] std::uint64_t damaged_bytes() const { return damaged_bytes_; }

 private:
  Volume& volume_;
  std::uint64_t chunks_ = 0;
  std::uint64_t damaged_bytes_ = 0;
};

}  // namespace ternmq::storage
