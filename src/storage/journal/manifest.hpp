// The manifest: the store's format, its stage, and where its logs begin. The file `control` holds two copies.
#pragma once
#include <optional>

#include "storage/volume/checksum.hpp"

namespace ternmq::storage {

inline constexpr std::uint32_t store_version = 4;

constexpr bool is_known_version(std::uint32_t version) { return version >= 1 && version <= store_version; }

enum class Stage : std::uint8_t {
  fresh,  // The database is still to be made.
  ready,
  damaged,    // The database must be saved as `damaged`, and a backup restored.
  restoring,  // The damaged database has been saved.
  copying,    // A migration or a restore from elsewhere is filling the volume.
};

struct Manifest {
  std::uint64_t magic = magic_of("tmqstore");
  std::uint32_t version = store_version;
  std::uint64_t generation = 0;
  std::uint64_t salt = 0;
  Stage stage = Stage::fresh;
  // Each log is never read before this position, whether or not that part still exists.
  std::uint64_t journal_begin = 0;
  std::uint64_t history_begin = 0;
  // Each log is known to reach this position, so a shorter one was truncated.
  std::uint64_t journal_reached = 0;
  std::uint64_t history_reached = 0;

  static auto fields(auto& it) {
    return std::tie(it.magic, it.version, it.generation, it.salt, it.stage, it.journal_begin, it.history_begin,
                    it.journal_reached, it.history_reached);
  }
};

struct FoundManifest {
  std::optional<Manifest> newest;
  bool has_bad_copy = false;
};

// Fails for a version that is not known.
[[nodiscard]] Outcome<FoundManifest> read_manifest(Volume& volume);
// Raises the generation, and marks the store as of this version.
[[nodiscard]] Outcome<> write_manifest(Volume& volume, Manifest& manifest);

}  // namespace ternmq::storage
