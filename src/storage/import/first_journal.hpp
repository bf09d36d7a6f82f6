// Writes a new store's initial journal. The manifest is written last, so after a crash the store still counts as new.
#pragma once
#include <vector>

#include "platform/records.hpp"
#include "storage/journal/frames.hpp"

namespace ternmq::storage {

// Whether no broker has started on the volume. A journal that `FirstJournal` left unfinished does not count.
[[nodiscard]] Outcome<bool> is_new_store(Volume& volume);

class FirstJournal {
 public:
  // The volume must be new, and its journal empty. The salt is random.
  FirstJournal(Volume& volume, std::uint64_t salt) : file_{volume, FileName::journal, salt} {}

  // The first fault sticks, and `finish` returns it.
  template <typename Record>
  void write(const Record& record) {
    if (records_.size() + record::header_bytes + fields::size_of(record) > frame_body_bytes_max) {
      write_frame();
    }
    record::append(records_, record);
  }

  [[nodiscard]] Outcome<> finish();

 private:
  void write_frame();

  FrameFile file_;
  Buffer records_;
  std::vector<std::uint8_t> frame_;
  std::uint64_t end_ = 0;
  Outcome<> outcome_;
};

}  // namespace ternmq::storage
