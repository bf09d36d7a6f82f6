// A raw disk: a driver's, an image file's, or a test's.
#pragma once
#include "storage/volume/volume.hpp"

namespace ternmq::storage {

struct Geometry {
  std::uint64_t bytes = 0;
  std::uint32_t sector_bytes = 512;  // 512 or 4096.
  std::uint32_t optimal_bytes = 0;   // 0 if the device names none.
  bool is_read_only = false;
};

// Offsets and sizes are any number of whole sectors, and buffers need no alignment. Calls are synchronous, and made one
// at a time.
class BlockDevice : Pinned {
 public:
  virtual ~BlockDevice() = default;

  // For people, as in: virtio-blk disk at 00:04.0, serial "vol-1"
  [[nodiscard]] virtual std::string name() const = 0;
  // Queries the device each time, since it can grow.
  [[nodiscard]] virtual Geometry geometry() = 0;

  [[nodiscard]] Outcome<> read(std::uint64_t offset, MutableBytes out) {
    return with_retries([&] { return read_once(offset, out); });
  }
  [[nodiscard]] Outcome<> write(std::uint64_t offset, Bytes bytes) {
    return with_retries([&] { return write_once(offset, bytes); });
  }
  [[nodiscard]] virtual Outcome<> read_once(std::uint64_t offset, MutableBytes out) = 0;
  [[nodiscard]] virtual Outcome<> write_once(std::uint64_t offset, Bytes bytes) = 0;
  [[nodiscard]] virtual Outcome<> flush() = 0;
  // Discards the range, or else has the device zero it, if it can do either. Its content is unknown afterwards.
  virtual void release(std::uint64_t offset, std::uint64_t bytes) = 0;
};

}  // namespace ternmq::storage
