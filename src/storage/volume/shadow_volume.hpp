// Lets a tool recover and read a volume without changing it: what is written stays in memory.
#pragma once
#include <map>
#include <memory>
#include <vector>

#include "storage/volume/volume.hpp"

namespace ternmq::storage {

// For one thread.
class ShadowVolume final : public Volume {
 public:
  explicit ShadowVolume(Volume& real) : real_(real) {}
  explicit ShadowVolume(std::unique_ptr<Volume> real) : owned_(std::move(real)), real_(*owned_) {}

  Outcome<> read(FileName file, std::uint64_t offset, MutableBytes out) override;
  Outcome<> write(FileName file, std::uint64_t offset, Bytes bytes) override;
  Outcome<> flush(FileName /*file*/) override { return {}; }
  Span span(FileName file) override;
  Outcome<> keep(FileName /*file*/, Span /*wanted*/) override { return {}; }
  Room room() override { return {std::uint64_t{1} << 50, std::uint64_t{1} << 50}; }
  Outcome<> encrypt(FileName file, std::uint64_t offset, MutableBytes bytes) override {
    return real_.encrypt(file, offset, bytes);
  }

 private:
  using Blocks = std::map<std::uint64_t, std::vector<std::uint8_t>>;  // By offset.

  Blocks& blocks_of(FileName file) { return files_[static_cast<std::size_t>(file)]; }

  std::unique_ptr<Volume> owned_;
  Volume& real_;
  std::array<Blocks, file_names.size()> files_;
};

}  // namespace ternmq::storage
