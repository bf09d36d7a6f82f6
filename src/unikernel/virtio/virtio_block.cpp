// The driver of a virtio block device (virtio 1.2, section 5.2).
#include "base/fields.hpp"
#include "unikernel/virtio/request_queue.hpp"

namespace ternmq::unikernel {
namespace {

using namespace storage;

namespace feature {
constexpr std::uint64_t size_max = 1 << 1;
constexpr std::uint64_t read_only = 1 << 5;
constexpr std::uint64_t block_size = 1 << 6;
constexpr std::uint64_t flush = 1 << 9;
constexpr std::uint64_t topology = 1 << 10;
constexpr std::uint64_t discard = 1 << 13;
constexpr std::uint64_t write_zeroes = 1 << 14;
}  // namespace feature

namespace setting {
constexpr std::size_t capacity = 0;
constexpr std::size_t size_max = 8;
constexpr std::size_t block_size = 20;
constexpr std::size_t optimal_blocks = 28;
constexpr std::size_t discard_sectors_max = 36;
constexpr std::size_t zeroed_sectors_max = 48;
}  // namespace setting

enum class RequestKind : std::uint8_t { read = 0, write = 1, flush = 4, identify = 8, discard = 11, write_zeroes = 13 };

// Virtio counts in 512-byte units, whatever the disk's sector size.
constexpr std::uint64_t unit_bytes = 512;

std::uint64_t choose_disk_features(std::uint64_t /*offered*/) {
  using namespace feature;
  return size_max | read_only | block_size | flush | topology | discard | write_zeroes;
}

class VirtioBlock final : public BlockDevice {
 public:
  VirtioBlock(VirtioDevice device, std::unique_ptr<RequestQueue> queue, std::string place)
      : device_(std::move(device)), queue_(std::move(queue)), name_("virtio-blk disk at " + std::move(place)) {
    const std::size_t largest = setting_if(feature::size_max, setting::size_max) / block_bytes * block_bytes;
    piece_bytes_ = largest != 0 ? std::min<std::size_t>(piece_bytes_, largest) : piece_bytes_;
    if (std::array<std::uint8_t, 20> serial{}; run(RequestKind::identify, 0, {}, serial)) {
      name_ += describe_serial(serial);
    }
  }

  [[nodiscard]] std::string name() const override { return name_; }

  Geometry geometry() override {
    std::uint64_t units = 0;
    for (std::uint64_t before = 1; std::exchange(before, units) != units;) {  // It can change between the two reads.
      units = device_.settings().read<std::uint32_t>(setting::capacity) |
              std::uint64_t{device_.settings().read<std::uint32_t>(setting::capacity + 4)} << 32;
    }
    const std::uint32_t sector_bytes = setting_if(feature::block_size, setting::block_size) > 512 ? 4096 : 512;
    return {units * unit_bytes / sector_bytes * sector_bytes, sector_bytes,
            setting_if(feature::topology, setting::optimal_blocks) * sector_bytes, device_.has(feature::read_only)};
  }

  Outcome<> read_once(std::uint64_t offset, MutableBytes out) override {
    return in_pieces(offset, out, piece_bytes_,
                     [&](std::uint64_t at, MutableBytes piece) { return run(RequestKind::read, at, {}, piece); });
  }

  Outcome<> write_once(std::uint64_t offset, Bytes bytes) override {
    return in_pieces(offset, bytes, piece_bytes_,
                     [&](std::uint64_t at, Bytes piece) { return run(RequestKind::write, at, piece); });
  }

  // A device that offers no flush has no cache.
  Outcome<> flush() override { return device_.has(feature::flush) ? run(RequestKind::flush, 0) : Outcome<>{}; }

  void release(std::uint64_t offset, std::uint64_t bytes) override {
    const bool discards = device_.has(feature::discard);
    const std::uint32_t units_max = discards ? setting_if(feature::discard, setting::discard_sectors_max)
                                             : setting_if(feature::write_zeroes, setting::zeroed_sectors_max);
    const std::uint64_t step = units_max * unit_bytes / block_bytes * block_bytes;
    for (std::uint64_t done = 0; done < bytes && step != 0; done += step) {
      constexpr std::uint32_t may_unmap = 1;
      std::array<std::uint8_t, 16> range{};
      fields::write(fields::write(fields::write(range.data(), (offset + done) / unit_bytes),
                                  static_cast<std::uint32_t>(std::min(step, bytes - done) / unit_bytes)),
                    discards ? 0 : may_unmap);
      if (!run(discards ? RequestKind::discard : RequestKind::write_zeroes, 0, range)) {
        return;
      }
    }
  }

 private:
  [[nodiscard]] std::uint32_t setting_if(std::uint64_t feature, std::size_t offset) const {
    return device_.has(feature) ? device_.settings().read<std::uint32_t>(offset) : 0;
  }

  Outcome<> run(RequestKind kind, std::uint64_t offset, Bytes out = {}, MutableBytes in = {}) {
    std::array<std::uint8_t, 16> head{std::to_underlying(kind)};
    fields::write(&head[8], offset / unit_bytes);
    std::array<std::uint8_t, 1> status{};
    TERNMQ_TRY(queue_->run({head, out, in, status}));
    return status[0] == 0 ? Outcome<>{} : fail("the disk reports an I/O error");
  }

  VirtioDevice device_;
  std::unique_ptr<RequestQueue> queue_;
  std::string name_;
  std::size_t piece_bytes_ = disk_piece_bytes_max;
};

}  // namespace

Added add_virtio_block(const VirtioLocation& place, Fibers& fibers, Devices& devices) {
  auto device = VirtioDevice::open(place, choose_disk_features, 1);
  if (!device) {
    return std::unexpected(device.error());
  }
  auto queue = RequestQueue::open(*device, 0, fibers);
  if (queue == nullptr) {
    return std::unexpected("has no queue");
  }
  devices.push_back(std::make_unique<VirtioBlock>(*device, std::move(queue), place.name));
  return {};
}

}  // namespace ternmq::unikernel
