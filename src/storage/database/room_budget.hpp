// How much disk space the store may use, and how much of it one transaction may change (a slice).
#pragma once
#include "config/model/config.hpp"
#include "storage/volume/volume.hpp"

namespace ternmq::storage {

// A transaction changes at most two slices of pages, plus the pages of one record. A checkpoint is due at one slice of
// WAL, and its vacuum may move one more. So the WAL holds at most four slices, and checkpointing it grows the database
// by at most three. A slice is an eighth of the remaining space, so work can continue however little is left.
class RoomBudget : Pinned {
 public:
  static constexpr std::uint64_t slice_bytes_min = 128 * kib;
  static constexpr std::uint64_t slice_bytes_max = 512 * mib;
  static constexpr std::uint64_t reserve_bytes_max = 64 * mib;
  // A record can take this many times its size in the database: a row that just overflows its page takes another page.
  static constexpr std::uint64_t expansion_max = 5;

  RoomBudget(Volume& volume, const config::Storage& settings) : volume_(volume), settings_(settings) {}

  // Queries the volume's free space.
  void refresh();
  // Recounts only the store's own files, which is cheap.
  void count();

  [[nodiscard]] const Room& room() const { return room_; }
  [[nodiscard]] std::uint64_t size_of(FileName file) const { return sizes_[static_cast<std::size_t>(file)]; }
  [[nodiscard]] std::uint64_t own_bytes() const { return own_bytes_; }
  [[nodiscard]] std::uint64_t capacity_bytes() const { return std::min(share_bytes_, reachable_bytes_); }
  [[nodiscard]] bool is_bound_by_settings() const { return room_.is_shared && usable_bytes() < reachable_bytes_; }
  // The space that the files may use, not counting the preallocated reserve file.
  [[nodiscard]] std::uint64_t usable_bytes() const {
    return std::min(share_bytes_ - std::min(share_bytes_, room_.set_aside_bytes), reachable_bytes_);
  }
  // Kept for the WAL, the journal since the last checkpoint, and writes that were in flight when the store filled up.
  [[nodiscard]] std::uint64_t reserve_bytes() const { return std::min(reserve_bytes_max, share_bytes_ / 4); }
  [[nodiscard]] std::uint64_t slice_bytes() const { return slice_bytes_; }

 private:
  Volume& volume_;
  const config::Storage& settings_;
  Room room_;
  std::array<std::uint64_t, file_names.size()> sizes_{};
  std::uint64_t own_bytes_ = 0;
  std::uint64_t share_bytes_ = 0;      // The part of the disk that the settings allow.
  std::uint64_t reachable_bytes_ = 0;  // The store's own bytes plus the free ones.
  std::uint64_t slice_bytes_ = slice_bytes_min;
};

}  // namespace ternmq::storage
