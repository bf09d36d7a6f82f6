#include "storage/journal/control.hpp"

#include <algorithm>

namespace ternmq::storage {
namespace {

bool is_possible(const Control& it) {
  const std::array places{it.journal_begin, it.history_begin, it.journal_reached, it.history_reached};
  return it.stage <= Stage::copying && std::ranges::all_of(places, is_possible_position);
}

}  // namespace

Outcome<FoundControl> read_control(Volume& volume) {
  FoundControl found;
  std::vector<std::uint8_t> block(block_bytes);
  for (std::uint64_t copy = 0; copy < 2; ++copy) {
    TERNMQ_TRY(volume.read(FileName::control, copy * block_bytes, block));
    const auto control = from_block<Control>(block, copy);
    const bool is_ours = control && control->magic == Control{}.magic;
    if (is_ours && !is_known_version(control->version)) {
      return std::unexpected(other_version("ternmq store", control->version, store_version));
    }
    if (!is_ours || !is_possible(*control)) {
      found.has_bad_copy = true;
    } else if (!found.newest || control->generation > found.newest->generation) {
      found.newest = control;
    }
  }
  return found;
}

// Writes one copy after the other, so that a power cut tears at most one. A copy that is already bad goes first.
Outcome<> write_control(Volume& volume, Control& control) {
  std::vector<std::uint8_t> second(block_bytes);
  const bool second_is_sound = volume.read(FileName::control, block_bytes, second) && has_stamp(second, 1);
  ++control.generation;
  control.version = store_version;
  for (const std::uint64_t copy : {second_is_sound ? 0U : 1U, second_is_sound ? 1U : 0U}) {
    TERNMQ_TRY(volume.write_and_flush(FileName::control, copy * block_bytes, to_block(control, copy)));
  }
  return {};
}

}  // namespace ternmq::storage
