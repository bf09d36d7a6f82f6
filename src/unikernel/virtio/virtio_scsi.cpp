// The driver of a virtio SCSI controller (virtio 1.2, section 5.6), and of its disks (SPC-4 and SBC-3).
#include <fmt/format.h>

#include "mqtt/reader.hpp"
#include "unikernel/virtio/request_queue.hpp"

namespace ternmq::unikernel {
namespace {

using namespace storage;

constexpr std::uint16_t request_queue = 2;
constexpr std::size_t sectors_max_setting = 8;
constexpr std::size_t target_max_setting = 30;

// A SCSI command descriptor block. Its numbers are big-endian.
class Command {
 public:
  explicit Command(std::uint8_t code) : bytes_{code} {}

  Command& put(std::size_t at, std::size_t size, std::uint64_t number) {
    for (; size > 0; --size, number >>= 8) {
      bytes_[at + size - 1] = static_cast<std::uint8_t>(number);
    }
    return *this;
  }
  [[nodiscard]] Bytes bytes() const { return bytes_; }

 private:
  std::array<std::uint8_t, 24> bytes_{};
};

std::uint32_t number_at(Bytes bytes, std::size_t at) { return mqtt::Reader(bytes.subspan(at)).u32(); }

struct Unit {
  RequestQueue& queue;
  std::uint8_t target;
  std::uint16_t number;

  // With `needs_all`, a short transfer is a failure.
  [[nodiscard]] Outcome<> run(const Command& command, Bytes out = {}, MutableBytes in = {},
                              bool needs_all = false) const {
    constexpr std::size_t command_at = 19;
    constexpr std::uint8_t check_condition = 2;
    constexpr std::uint8_t unit_attention = 6;
    std::array<std::uint8_t, command_at + 32> head{1, target, static_cast<std::uint8_t>(0x40 | number >> 8),
                                                   static_cast<std::uint8_t>(number)};
    copy_bytes(&head[command_at], command.bytes().first(16));
    std::array<std::uint8_t, 12 + 96> answer{};
    std::uint8_t sense_key = 0;
    // After a reset or a resize, a unit first answers with UNIT ATTENTION, so retry.
    for (int tries = 0; tries < 4; ++tries) {
      TERNMQ_TRY(queue.run({head, out, in, answer, true}));
      const Bytes sense = Bytes(answer).subspan(12);
      const std::uint8_t status = answer[10];
      if (answer[11] == 0 && status == 0 && (!needs_all || number_at(answer, 4) == 0)) {
        return {};
      }
      sense_key = answer[11] == 0 && status == check_condition ? sense[(sense[0] & 0x7E) == 0x72 ? 1 : 2] & 0xF : 0;
      if (sense_key != unit_attention) {
        break;
      }
    }
    return fail(fmt::format("the disk reports an I/O error, with sense key {}", sense_key));
  }

  // Zeros if it has no such page.
  [[nodiscard]] std::array<std::uint8_t, 64> inquire(std::optional<std::uint8_t> page) const {
    std::array<std::uint8_t, 64> data{};
    const bool is_there =
        run(Command(0x12).put(1, 1, page ? 1 : 0).put(2, 1, page.value_or(0)).put(3, 2, data.size()), {}, data)
            .has_value();
    const std::size_t size = !page ? data.size() : 4 + (data[2] << 8 | data[3]);
    std::fill(data.begin() + (is_there ? std::min(size, data.size()) : 0), data.end(), 0);
    return data;
  }
};

class ScsiDisk final : public BlockDevice {
 public:
  ScsiDisk(std::shared_ptr<RequestQueue> queue, const Unit& unit, const std::string& place, std::size_t piece_bytes)
      : queue_(std::move(queue)), unit_(unit), piece_bytes_(piece_bytes) {
    name_ = fmt::format("virtio-scsi disk {}:{} at {}{}", unit.target, unit.number, place,
                        describe_serial(Bytes(unit.inquire(0x80)).subspan(4)));
    ScsiDisk::geometry();
    const auto limits = unit.inquire(0xB0);
    if (const std::uint64_t largest = std::uint64_t{number_at(limits, 8)} * geometry_.sector_bytes;
        largest >= block_bytes) {
      piece_bytes_ = std::min<std::size_t>(piece_bytes_, largest / block_bytes * block_bytes);
    }
    geometry_.optimal_bytes = number_at(limits, 12) * geometry_.sector_bytes;
    const std::uint8_t provisioning = unit.inquire(0xB2)[5];
    unmaps_ = (provisioning & 0x80) != 0 && number_at(limits, 20) >= segment_bytes / geometry_.sector_bytes;
    zeroes_ = (provisioning & 0x40) != 0;
    std::array<std::uint8_t, 4> mode{};
    geometry_.is_read_only =
        unit.run(Command(0x1A).put(2, 1, 0x3F).put(4, 1, mode.size()), {}, mode) && (mode[2] & 0x80) != 0;
  }

  [[nodiscard]] std::string name() const override { return name_; }

  Geometry geometry() override {
    if (std::array<std::uint8_t, 32> data{};
        unit_.run(Command(0x9E).put(1, 1, 0x10).put(10, 4, data.size()), {}, data)) {
      set_size(geometry_, (std::uint64_t{number_at(data, 0)} << 32 | number_at(data, 4)) + 1, number_at(data, 8));
    }
    return geometry_;
  }

  Outcome<> read_once(std::uint64_t offset, MutableBytes out) override {
    return in_pieces(offset, out, piece_bytes_, [&](std::uint64_t at, MutableBytes piece) {
      return unit_.run(on_range(0x88, at, piece.size()), {}, piece, true);
    });
  }

  Outcome<> write_once(std::uint64_t offset, Bytes bytes) override {
    return in_pieces(offset, bytes, piece_bytes_, [&](std::uint64_t at, Bytes piece) {
      return unit_.run(on_range(0x8A, at, piece.size()), piece, {}, true);
    });
  }

  Outcome<> flush() override { return unit_.run(Command(0x35)); }

  void release(std::uint64_t offset, std::uint64_t bytes) override {
    const std::vector<std::uint8_t> zeros(geometry_.sector_bytes);
    for (std::uint64_t at = offset; at < offset + bytes && (unmaps_ || zeroes_); at += segment_bytes) {
      const std::uint64_t size = std::min<std::uint64_t>(segment_bytes, offset + bytes - at);
      Command list(0);
      list.put(0, 2, 22).put(2, 2, 16).put(8, 8, at / geometry_.sector_bytes).put(16, 4, size / geometry_.sector_bytes);
      if (!(unmaps_ ? unit_.run(Command(0x42).put(7, 2, list.bytes().size()), list.bytes())
                    : unit_.run(on_range(0x93, at, size).put(1, 1, 0x08), zeros))) {
        return;
      }
    }
  }

 private:
  [[nodiscard]] Command on_range(std::uint8_t code, std::uint64_t offset, std::uint64_t bytes) const {
    return Command(code).put(2, 8, offset / geometry_.sector_bytes).put(10, 4, bytes / geometry_.sector_bytes);
  }

  std::shared_ptr<RequestQueue> queue_;  // The controller's.
  Unit unit_;
  std::string name_;
  std::size_t piece_bytes_;
  Geometry geometry_;
  bool unmaps_ = false;
  bool zeroes_ = false;
};

}  // namespace

Added add_virtio_scsi(const VirtioLocation& place, Fibers& fibers, Devices& devices) {
  auto device = VirtioDevice::open(place, [](std::uint64_t) { return std::uint64_t{0}; }, 1);
  if (!device) {
    return std::unexpected(device.error());
  }
  // The control and event queues stay empty, but some devices insist on them.
  for (std::uint16_t index = 0; index < request_queue; ++index) {
    std::ignore = device->make_queue(index);
  }
  const std::shared_ptr<RequestQueue> queue = RequestQueue::open(*device, request_queue, fibers);
  if (queue == nullptr) {
    return std::unexpected("has no queue");
  }
  const std::size_t piece_bytes = std::clamp<std::size_t>(
      device->settings().read<std::uint32_t>(sectors_max_setting) / 8 * block_bytes, block_bytes, disk_piece_bytes_max);
  const unsigned target_max = std::min<unsigned>(device->settings().read<std::uint16_t>(target_max_setting), 255);
  for (unsigned target = 0; target <= target_max; ++target) {
    std::array<std::uint8_t, 8 + 8 * disks_max> units{};
    if (!Unit{*queue, static_cast<std::uint8_t>(target), 0}.run(Command(0xA0).put(6, 4, units.size()), {}, units)) {
      continue;
    }
    for (std::size_t at = 8; at < std::min<std::size_t>(8 + number_at(units, 0), units.size()); at += 8) {
      const Unit unit{*queue, static_cast<std::uint8_t>(target),
                      static_cast<std::uint16_t>(number_at(units, at) >> 16 & 0x3FFF)};
      const auto facts = unit.inquire(std::nullopt);
      if (const bool is_disk = facts[0] == 0 && facts[4] != 0; is_disk && devices.size() < disks_max) {
        devices.push_back(std::make_unique<ScsiDisk>(queue, unit, place.name, piece_bytes));
      }
    }
  }
  return {};
}

}  // namespace ternmq::unikernel
