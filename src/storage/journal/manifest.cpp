#include "storage/journal/manifest.hpp"

#include <algorithm>

namespace ternmq::storage {
namespace {

bool is_possible(const Manifest& it) {
  const std::array places{it.journal_begin, it.history_begin, it.journal_reached, it.history_reached};
  return it.stage <= Stage::copying && std::ranges::all_of(places, is_possible_position);
}

}  // namespace

Outcome<FoundManifest> read_manifest(Volume& volume) {
  FoundManifest found;
  std::vector<std::uint8_t> block(block_bytes);
  for (std::uint64_t copy = 0; copy < 2; ++copy) {
    TERNMQ_TRY(volume.read(FileName::control, copy * block_bytes, block));
    const auto manifest = from_block<Manifest>(block, copy);
    const bool is_ours = manifest && manifest->magic == Manifest{}.magic;
    if (is_ours && !is_known_version(manifest->version)) {
      return std::unexpected(other_version("ternmq store", manifest->version, store_version));
    }
    if (!is_ours || !is_possible(*manifest)) {
      found.has_bad_copy = true;
    } else if (!found.newest || manifest->generation > found.newest->generation) {
      found.newest = manifest;
    }
  }
  return found;
}

// Writes one copy after the other, so that a power cut tears at most one. A copy that is already bad goes first.
Outcome<> write_manifest(Volume& volume, Manifest& manifest) {
  std::vector<std::uint8_t> second(block_bytes);
  const bool second_is_sound = volume.read(FileName::control, block_bytes, second) && has_stamp(second, 1);
  ++manifest.generation;
  manifest.version = store_version;
  for (const std::uint64_t copy : {second_is_sound ? 0U : 1U, second_is_sound ? 1U : 0U}) {
    TERNMQ_TRY(volume.write_and_flush(FileName::control, copy * block_bytes, to_block(manifest, copy)));
  }
  return {};
}

}  // namespace ternmq::storage
