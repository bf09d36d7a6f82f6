#include "sim/simulated_storage.hpp"

#include <algorithm>

#include "storage/disk/disk_volume.hpp"

namespace ternmq::test {

using namespace storage;

Outcome<> SimulatedStorage::open_volume() {
  auto layout = Layout::find(disk);
  TERNMQ_TRY(layout);
  if (!*layout) {
    TERNMQ_TRY(take(Layout::create(disk, {random_(), random_()}), *layout));
  }
  TERNMQ_TRY(take(DiskVolume::open(disk, **layout, log_), raw_volume));
  return take(unwrap(*raw_volume, key), volume);
}

Outcome<> SimulatedStorage::open(std::uint32_t shards) {
  if (volume == nullptr) {
    TERNMQ_TRY(open_volume());
  }
  return take(open_engine({*volume, worker, *this, log_, config_, shards, "DISK"}), engine);
}

bool SimulatedStorage::step() {
  const std::size_t first = random_();
  for (std::size_t tried = 0; tried < due_.size(); ++tried) {
    if (const std::size_t task = (first + tried) % due_.size(); due_[task] <= run_time_ && !is_stalled[task]) {
      due_[task] = never;
      const RunTime next = engine->step(static_cast<Task>(task));
      due_[task] = std::min(due_[task], next);
      return true;
    }
  }
  return false;
}

RunTime SimulatedStorage::next_deadline() const {
  return std::min(is_stalled[0] ? never : due_[0], is_stalled[1] ? never : due_[1]);
}

Now SimulatedStorage::now() {
  using namespace std::chrono;
  return {run_time_, WallTime{floor<seconds>(disk.wall_clock)},
          static_cast<std::uint32_t>(disk.wall_clock % seconds{1} / microseconds{1})};
}

void SimulatedStorage::fill_random(MutableBytes out) {
  std::ranges::generate(out, [&] { return static_cast<std::uint8_t>(random_()); });
}

}  // namespace ternmq::test
