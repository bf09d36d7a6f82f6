#include "storage/database/room_budget.hpp"

#include <bit>

namespace ternmq::storage {

void RoomBudget::refresh() {
  count();  // First, so that what is written meanwhile counts as less room, not more.
  room_ = volume_.room();
  share_bytes_ = room_.is_shared ? room_.total_bytes / 100 * settings_.disk_percent_max : room_.total_bytes;
  reachable_bytes_ = own_bytes_ + room_.free_bytes;
  count();
}

void RoomBudget::count() {
  own_bytes_ = 0;
  for (std::size_t file = 0; file < sizes_.size(); ++file) {
    sizes_[file] = volume_.span(static_cast<FileName>(file)).size();
    own_bytes_ += sizes_[file];
  }
  const auto left_of = [taken = own_bytes_ - size_of(FileName::wal)](std::uint64_t all) {
    return all - std::min(all, taken);
  };
  // A store that exceeds its share, because the setting was lowered, can still use its reserve.
  const std::uint64_t left = std::min(left_of(reachable_bytes_), std::max(left_of(usable_bytes()), reserve_bytes()));
  slice_bytes_ = std::clamp(std::bit_floor(left / 8), slice_bytes_min, slice_bytes_max);
}

}  // namespace ternmq::storage
