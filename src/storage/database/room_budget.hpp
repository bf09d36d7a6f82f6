// How much room the store may take, and how much of it one piece of work may use.
#pragma once
#include "config/model/config.hpp"
#include "storage/volume/volume.hpp"

namespace ternmq::storage {

// A transaction changes at most two slices of pages, and those of one more record. A checkpoint is due at one slice of
// WAL, and may move one more. So the WAL has at most four slices, and the database grows by at most three on its
// account. A slice is an eighth of the room that is left, so that work goes on however little that is.
class RoomBudget : Pinned {
 public:
  static constexpr std::uint64_t slice_bytes_min = 128 * kib;
  static constexpr std::uint64_t slice_bytes_max = 512 * mib;
  static constexpr std::uint64_t reserve_bytes_max = 64 * mib;
  // A record takes up to this many times its size in the database: a row just too long for its page gets another.
  static constexpr std::uint64_t expansion_max = 5;

  RoomBudget(Volume& volume, const config::Storage& settings) : volume_(volume), settings_(settings) {}

  // Asks the volume what others have left.
  void look();
  // Counts the store's own files anew, which costs little.
  void count();

  [[nodiscard]] const Room& room() const { return room_; }
  [[nodiscard]] std::uint64_t size_of(FileName file) const { return sizes_[static_cast<std::size_t>(file)]; }
  [[nodiscard]] std::uint64_t own_bytes() const { return own_bytes_; }
  [[nodiscard]] std::uint64_t capacity_bytes() const { return std::min(share_bytes_, reachable_bytes_); }
  [[nodiscard]] bool is_bound_by_settings() const { return room_.is_shared && usable_bytes() < reachable_bytes_; }
  // What the files may take, next to what is set aside.
  [[nodiscard]] std::uint64_t usable_bytes() const {
    return std::min(share_bytes_ - std::min(share_bytes_, room_.set_aside_bytes), reachable_bytes_);
  }
  // For the WAL, the journal that is not in the database's file yet, and what was on its way when the store got full.
  [[nodiscard]] std::uint64_t reserve_bytes() const { return std::min(reserve_bytes_max, share_bytes_ / 4); }
  [[nodiscard]] std::uint64_t slice_bytes() const { return slice_bytes_; }

 private:
  Volume& volume_;
  const config::Storage& settings_;
  Room room_;
  std::array<std::uint64_t, file_names.size()> sizes_{};
  std::uint64_t own_bytes_ = 0;
  std::uint64_t share_bytes_ = 0;      // Of the disk, by the settings.
  std::uint64_t reachable_bytes_ = 0;  // The store's own and the free ones.
  std::uint64_t slice_bytes_ = slice_bytes_min;
};

}  // namespace ternmq::storage
