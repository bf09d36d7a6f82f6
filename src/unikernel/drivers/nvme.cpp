// The driver of an NVMe controller (NVM Express 1.4), with the admin queue and one I/O queue for all its namespaces.
#include <fmt/core.h>

#include <atomic>
#include <utility>

#include "base/fields.hpp"
#include "unikernel/bus/dma.hpp"
#include "unikernel/drivers/disk_drivers.hpp"

namespace ternmq::unikernel {
namespace {

using namespace storage;

namespace nvme {
constexpr std::size_t capabilities = 0x00;
constexpr std::size_t configuration = 0x14;
constexpr std::size_t status = 0x1C;
constexpr std::size_t admin_sizes = 0x24;
constexpr std::size_t admin_commands = 0x28;
constexpr std::size_t admin_completions = 0x30;
constexpr std::size_t doorbells = 0x1000;

constexpr std::uint32_t make_command_queue = 0x01;
constexpr std::uint32_t make_completion_queue = 0x05;
constexpr std::uint32_t identify = 0x06;
constexpr std::uint32_t set_features = 0x09;

constexpr std::uint32_t flush = 0x00;
constexpr std::uint32_t write = 0x01;
constexpr std::uint32_t read = 0x02;
constexpr std::uint32_t manage_data = 0x09;

struct Command {
  std::uint32_t code = 0;
  std::uint32_t disk = 0;
  std::array<std::uint64_t, 2> unused{};
  std::array<std::uint64_t, 2> pages{};
  std::array<std::uint32_t, 6> words{};
};
static_assert(sizeof(Command) == 64);

constexpr std::uint32_t queue_size_max = 32;

class Queue {
 public:
  Queue(Registers its_doorbells, std::size_t stride, std::uint32_t size)
      : doorbells_(its_doorbells), stride_(stride), size_(size), memory_(take_dma_memory(2 * abi::page_bytes)) {}

  [[nodiscard]] std::uint64_t commands_address() const { return physical_address(memory_.data()); }
  [[nodiscard]] std::uint64_t completions_address() const { return commands_address() + abi::page_bytes; }

  void submit(const Command& command) {
    std::memcpy(&memory_[position_ * sizeof(Command)], &command, sizeof(Command));
    doorbells_.write(0, (position_ + 1) % size_);
  }

  [[nodiscard]] bool is_done() const { return (last_word() >> 16 & 1) == phase_; }

  // Returns its status, which is 0 for success.
  std::uint32_t finish() {
    const std::uint32_t result = last_word() >> 17 & 0x7FF;
    position_ = (position_ + 1) % size_;
    phase_ ^= position_ == 0 ? 1 : 0;
    doorbells_.write(stride_, position_);
    return result;
  }

 private:
  [[nodiscard]] std::uint32_t last_word() const {
    auto* const word = reinterpret_cast<std::uint32_t*>(&memory_[abi::page_bytes + 16 * position_ + 12]);
    return std::atomic_ref(*word).load(std::memory_order_acquire);
  }

  Registers doorbells_;
  std::size_t stride_;
  std::uint32_t size_;
  MutableBytes memory_;
  std::uint32_t position_ = 0;  // The same in both rings, since each command completes before the next.
  std::uint32_t phase_ = 1;
};

class Controller : Pinned {
 public:
  Controller(Registers its_doorbells, std::size_t stride, std::uint32_t size, bool can_interrupt, Fibers& fibers)
      : admin(its_doorbells, stride, size),
        disks(its_doorbells.from(2 * stride), stride, size),
        can_interrupt_(can_interrupt),
        fibers_(fibers),
        memory_(take_dma_memory(disk_piece_bytes_max + abi::page_bytes)) {
    // The last page holds the PRP list, which names the data pages from the second on.
    for (std::size_t page = 1; page < disk_piece_bytes_max / abi::page_bytes; ++page) {
      fields::write(&memory_[disk_piece_bytes_max + 8 * (page - 1)],
                    physical_address(&memory_[page * abi::page_bytes]));
    }
  }

  // At most one of `out` and `in` may be non-empty.
  Outcome<> run(Queue& queue, Command command, Bytes out = {}, MutableBytes in = {}) {
    if (busy_ != nullptr && !await_status()) {
      return fail("the disk does not answer");
    }
    if (const std::size_t bytes = out.size() + in.size(); bytes != 0) {
      const std::size_t second = bytes <= 2 * abi::page_bytes ? abi::page_bytes : disk_piece_bytes_max;
      command.pages = {physical_address(memory_.data()),
                       bytes <= abi::page_bytes ? 0 : physical_address(&memory_[second])};
    }
    copy_bytes(memory_.data(), out);
    queue.submit(command);
    busy_ = &queue;
    const auto result = await_status();
    if (result != 0U) {
      return fail(result ? fmt::format("the disk reports an I/O error, with status {:#x}", *result)
                         : "the disk does not answer");
    }
    copy_bytes(in.data(), memory_.first(in.size()));
    return {};
  }

  // Returns a namespace's Identify data, or the controller's if `disk` is 0. Empty if the command fails.
  std::vector<std::uint8_t> describe(std::uint32_t disk) {
    std::vector<std::uint8_t> facts(abi::page_bytes);
    facts.resize(run(admin, {.code = identify, .disk = disk, .words = {disk == 0 ? 1U : 0U}}, {}, facts) ? facts.size()
                                                                                                         : 0);
    return facts;
  }

  [[nodiscard]] bool make_queue_for_disks(std::uint32_t size) {
    constexpr std::uint32_t queue_count = 7;
    constexpr std::uint32_t is_contiguous = 1;
    const std::uint32_t shape = (size - 1) << 16 | 1;
    return run(admin, {.code = set_features, .words = {queue_count}}) &&
           run(admin, {.code = make_completion_queue,
                       .pages = {disks.completions_address()},
                       .words = {shape, is_contiguous | (can_interrupt_ ? 2 : 0)}}) &&
           run(admin, {.code = make_command_queue,
                       .pages = {disks.commands_address()},
                       .words = {shape, 1 << 16 | is_contiguous}});
  }

  Queue admin;
  Queue disks;

 private:
  std::optional<std::uint32_t> await_status() {
    if (!await_disk(fibers_, can_interrupt_, [this] { return busy_->is_done(); })) {
      return std::nullopt;
    }
    return std::exchange(busy_, nullptr)->finish();
  }

  bool can_interrupt_;
  Fibers& fibers_;
  MutableBytes memory_;
  Queue* busy_ = nullptr;  // Stays set after a timeout, since the device may still use the buffer.
};

class Namespace final : public BlockDevice {
 public:
  Namespace(std::shared_ptr<Controller> controller, std::uint32_t number, Bytes controller_facts,
            const std::string& place)
      : controller_(std::move(controller)),
        number_(number),
        name_(fmt::format("NVMe disk {} at {}{}", number, place, describe_serial(controller_facts.subspan(4, 20)))),
        deallocates_((controller_facts[520] & 4) != 0) {
    if (const unsigned shift = controller_facts[77]; shift != 0 && shift < 16) {
      piece_bytes_ = std::min(piece_bytes_, abi::page_bytes << shift);
    }
  }

  [[nodiscard]] std::string name() const override { return name_; }

  Geometry geometry() override {
    if (const std::vector<std::uint8_t> facts = controller_->describe(number_); !facts.empty()) {
      const auto format = little_endian_at<std::uint32_t>(facts, 128 + 4 * (facts[26] & 0xFU));
      const bool has_metadata = (format & 0xFFFF) != 0;
      set_size(geometry_, little_endian_at<std::uint64_t>(facts, 0), has_metadata ? 0 : 1U << (format >> 16 & 31));
      geometry_.is_read_only = (facts[99] & 1) != 0;
    }
    return geometry_;
  }

  Outcome<> read_once(std::uint64_t offset, MutableBytes out) override {
    return in_pieces(offset, out, piece_bytes_, [&](std::uint64_t at, MutableBytes piece) {
      return controller_->run(controller_->disks, on_range(nvme::read, at, piece.size()), {}, piece);
    });
  }

  Outcome<> write_once(std::uint64_t offset, Bytes bytes) override {
    return in_pieces(offset, bytes, piece_bytes_, [&](std::uint64_t at, Bytes piece) {
      return controller_->run(controller_->disks, on_range(nvme::write, at, piece.size()), piece);
    });
  }

  Outcome<> flush() override { return controller_->run(controller_->disks, {.code = nvme::flush, .disk = number_}); }

  void release(std::uint64_t offset, std::uint64_t bytes) override {
    constexpr std::uint64_t step = 1024 * mib;
    constexpr std::uint32_t deallocate = 4;
    for (std::uint64_t done = 0; done < bytes && deallocates_; done += step) {
      std::array<std::uint8_t, 16> range{};
      fields::write(
          fields::write(&range[4], static_cast<std::uint32_t>(std::min(step, bytes - done) / geometry_.sector_bytes)),
          (offset + done) / geometry_.sector_bytes);
      if (!controller_->run(controller_->disks, {.code = manage_data, .disk = number_, .words = {0, deallocate}},
                            range)) {
        return;
      }
    }
  }

 private:
  [[nodiscard]] Command on_range(std::uint32_t code, std::uint64_t offset, std::size_t bytes) const {
    const std::uint64_t sector = offset / geometry_.sector_bytes;
    return {.code = code,
            .disk = number_,
            .words = {static_cast<std::uint32_t>(sector), static_cast<std::uint32_t>(sector >> 32),
                      static_cast<std::uint32_t>(bytes / geometry_.sector_bytes - 1)}};
  }

  std::shared_ptr<Controller> controller_;
  std::uint32_t number_;
  std::string name_;
  bool deallocates_;
  std::size_t piece_bytes_ = disk_piece_bytes_max;
  Geometry geometry_;
};

std::expected<std::shared_ptr<Controller>, std::string_view> start(const PciFunction& function, Fibers& fibers) {
  constexpr std::uint32_t enabled_with_usual_entries = 1 | 6 << 16 | 4 << 20;
  function.enable();
  const auto registers = function.map(0, 0, doorbells);
  const std::uint32_t more_facts = registers ? registers->read(capabilities + 4) : 0;
  const std::size_t stride = std::size_t{4} << (more_facts & 0xF);
  const auto bells = function.map(0, doorbells, 4 * stride);
  if (!registers || !bells) {
    return std::unexpected("has no registers that can be reached");
  }
  const std::uint32_t facts = registers->read(capabilities);
  const std::uint32_t size = std::min((facts & 0xFFFF) + 1, queue_size_max);
  if ((more_facts >> 16 & 0xF) != 0 || size < 2) {
    return std::unexpected("does not work with pages of 4 KiB");
  }
  const auto becomes = [&](std::uint32_t setting) {
    registers->write(configuration, setting);
    return await_at_boot(((facts >> 24) + 1) * std::chrono::milliseconds{500},
                         [&] { return (registers->read(status) & 1) == (setting & 1); });
  };
  if (!becomes(0)) {
    return std::unexpected("does not reset");
  }
  const bool can_interrupt = function.enable_msix(1) != 0 || function.enable_msi();
  auto controller = std::make_shared<Controller>(*bells, stride, size, can_interrupt, fibers);
  registers->write(admin_sizes, (size - 1) << 16 | (size - 1));
  registers->write_halves(admin_commands, controller->admin.commands_address());
  registers->write_halves(admin_completions, controller->admin.completions_address());
  if (!becomes(enabled_with_usual_entries) || !controller->make_queue_for_disks(size)) {
    return std::unexpected("does not start");
  }
  return controller;
}

}  // namespace nvme
}  // namespace

Added add_nvme(const PciFunction& function, Fibers& fibers, Devices& devices) {
  const auto controller = nvme::start(function, fibers);
  if (!controller) {
    return std::unexpected(controller.error());
  }
  const std::vector<std::uint8_t> facts = (*controller)->describe(0);
  if (facts.empty()) {
    return std::unexpected("fails the Identify command");
  }
  const auto last = std::min<std::uint32_t>(little_endian_at<std::uint32_t>(facts, 516), disks_max);
  for (std::uint32_t number = 1; number <= last && devices.size() < disks_max; ++number) {
    if (auto disk = std::make_unique<nvme::Namespace>(*controller, number, facts, function.name());
        disk->geometry().bytes != 0) {
      devices.push_back(std::move(disk));
    }
  }
  return {};
}

}  // namespace ternmq::unikernel
