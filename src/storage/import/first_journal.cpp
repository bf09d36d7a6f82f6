#include "storage/import/first_journal.hpp"

#include <algorithm>

#include "storage/journal/manifest.hpp"

namespace ternmq::storage {

// A broker creates its database before it writes a frame, so a store that only lost its manifest does not look new.
Outcome<bool> is_new_store(Volume& volume) {
  using enum FileName;
  const auto found = volume.span(control).empty() ? FoundManifest{} : read_manifest(volume);
  TERNMQ_TRY(found);
  return !found->newest && std::ranges::all_of(std::array{database, wal, backup_a, backup_b, damaged, telemetry},
                                               [&](FileName file) { return volume.span(file).empty(); });
}

void FirstJournal::write_frame() {
  const std::uint64_t position = std::exchange(end_, end_ + FrameFile::size_of(records_.size()));
  if (outcome_) {
    frame_.clear();
    file_.encode({{.position = position, .next = end_}, records_.bytes(), {}}, frame_);
    outcome_ = file_.volume.write(FileName::journal, position, frame_);
  }
  records_.drop_back(records_.size());
}

Outcome<> FirstJournal::finish() {
  write_frame();
  TERNMQ_TRY(outcome_);
  TERNMQ_TRY(file_.volume.flush(FileName::journal));
  Manifest control{.salt = file_.salt, .journal_reached = end_};
  return write_manifest(file_.volume, control);
}

}  // namespace ternmq::storage
