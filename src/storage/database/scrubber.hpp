// Reads again all that is stored, a little at a time, so that damage is found while a backup can still mend it.
#pragma once
#include "storage/database/backups.hpp"
#include "storage/journal/frames.hpp"

namespace ternmq::storage {

class Scrubber : Pinned {
 public:
  // What there is to read, as of this step. A file's pages or positions.
  using Spans = std::array<Span, file_names.size()>;

  struct Step {
    std::uint64_t bytes = 0;
    bool ended_round = false;
    FileName file{};
    std::optional<Fault> fault;
    bool tries_again = false;  // The disk gave an error, which may pass.
  };

  Scrubber(Volume& volume, std::uint64_t salt) : volume_(volume), salt_(salt) {}

  [[nodiscard]] Step step(const Spans& spans);
  void start_over() { place_ = {}; }

 private:
  static constexpr int tries_max = 3;

  struct Place {
    std::size_t file = 0;
    std::uint64_t at = 0;
  };

  [[nodiscard]] Outcome<> read_frames(FileName file, Span span);

  Volume& volume_;
  std::uint64_t salt_;
  Place place_;
  int failures_ = 0;
};

}  // namespace ternmq::storage
