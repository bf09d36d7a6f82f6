// A disk in memory with a write cache, of which a power cut may keep any part. Unwritten blocks read as garbage.
#pragma once
#include <functional>
#include <map>
#include <memory>
#include <random>
#include <utility>
#include <vector>

#include "base/time.hpp"
#include "storage/volume/block_device.hpp"

namespace ternmq::test {

enum class Cut : std::uint8_t {
  clean,      // All that was not flushed is lost.
  torn,       // All is kept but the end of the last write.
  reordered,  // Each sector that was not flushed is kept or lost.
};
inline constexpr std::array all_cuts{Cut::clean, Cut::torn, Cut::reordered};

class SimulatedDisk final : public storage::BlockDevice {
 public:
  explicit SimulatedDisk(storage::Geometry its_shape = {.bytes = 2048 * mib}) : shape(its_shape) {}

  [[nodiscard]] std::string name() const override { return "the simulated disk"; }
  storage::Geometry geometry() override { return shape; }
  storage::Outcome<> read_once(std::uint64_t offset, MutableBytes out) override;
  storage::Outcome<> write_once(std::uint64_t offset, Bytes bytes) override;
  // A failed flush loses the writes, though reads go on showing them.
  storage::Outcome<> flush() override;
  // Keeps the old content, which is the worst case for a discard.
  void release(std::uint64_t /*offset*/, std::uint64_t bytes) override { released_bytes += bytes; }

  [[nodiscard]] std::unique_ptr<SimulatedDisk> after(Cut cut, std::mt19937& random) const;
  // A copy that keeps the write cache, as after a crash without power loss.
  [[nodiscard]] std::unique_ptr<SimulatedDisk> with_its_cache() const;
  void flip_bit(std::uint64_t offset);
  // The offset of the text's first occurrence in each block.
  [[nodiscard]] std::vector<std::uint64_t> find(std::string_view text) const;

  storage::Geometry shape;
  Duration wall_clock = std::chrono::seconds{std::time(nullptr)};  // It runs on while the power is off.
  std::function<void()> after_write;
  bool flushes_fail = false;
  std::uint64_t failing_reads = 0;           // This many next reads fail.
  std::uint64_t accesses_until_failure = 0;  // That read, write or flush fails, once. 0 for none.
  std::uint64_t writes = 0;
  std::uint64_t read_bytes = 0;
  std::uint64_t released_bytes = 0;

 private:
  using Block = std::array<std::uint8_t, storage::block_bytes>;
  using Blocks = std::map<std::uint64_t, std::shared_ptr<Block>>;
  struct Write {
    std::uint64_t offset;
    std::vector<std::uint8_t> bytes;
  };

  static void put(Blocks& blocks, std::uint64_t offset, Bytes bytes);
  [[nodiscard]] bool fails_now() {
    return std::exchange(accesses_until_failure, std::max<std::uint64_t>(accesses_until_failure, 1) - 1) == 1;
  }
  void check(std::uint64_t offset, std::size_t size) const;

  Blocks visible_;
  Blocks durable_;
  std::vector<Write> cached_;
};

}  // namespace ternmq::test
