// Re-reads all stored data a little at a time, so that damage is found while a backup can still repair it.
#pragma once
#include "storage/database/backups.hpp"
#include "storage/journal/frames.hpp"

namespace ternmq::storage {

class Scrubber : Pinned {
 public:
  // The range to check in each file, as of this step: pages, or byte positions for the two logs.
  using Spans = std::array<Span, file_names.size()>;

  struct Step {
    std::uint64_t bytes = 0;
    bool ended_round = false;
    FileName file{};
    std::optional<Fault> fault;
    bool tries_again = false;  // An I/O error, which may be transient.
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
