// The driver of an AHCI controller (AHCI 1.3.1) and its SATA disks (ACS-3). Each port uses only its first command slot.
#include <fmt/core.h>

#include <utility>

#include "base/fields.hpp"
#include "unikernel/bus/dma.hpp"
#include "unikernel/drivers/disk_drivers.hpp"

namespace ternmq::unikernel {
namespace {

using namespace storage;
using namespace std::chrono_literals;

namespace ahci {
constexpr std::size_t capabilities = 0x00;
constexpr std::size_t control = 0x04;
constexpr std::size_t pending_ports = 0x08;
constexpr std::size_t ports = 0x0C;
constexpr std::size_t more_capabilities = 0x24;
constexpr std::size_t owner = 0x28;
constexpr std::size_t first_port = 0x100;
constexpr std::size_t port_bytes = 0x80;

// Offsets within a port's registers.
constexpr std::size_t command_list = 0x00;
constexpr std::size_t received_frames = 0x08;
constexpr std::size_t causes = 0x10;
constexpr std::size_t unmasked_causes = 0x14;
constexpr std::size_t port_control = 0x18;
constexpr std::size_t task_file = 0x20;
constexpr std::size_t signature = 0x24;
constexpr std::size_t link_status = 0x28;
constexpr std::size_t link_control = 0x2C;
constexpr std::size_t link_errors = 0x30;
constexpr std::size_t issued = 0x38;

constexpr std::uint32_t runs_commands = 1 << 0;
constexpr std::uint32_t spun_up_and_powered = 3 << 1;
constexpr std::uint32_t receives_frames = 1 << 4;
constexpr std::uint32_t still_receives = 1 << 14;
constexpr std::uint32_t still_runs = 1 << 15;
constexpr std::uint32_t completions = 3;
constexpr std::uint32_t errors = 0x7800'0000;
constexpr std::uint32_t busy_or_transferring = 0x88;
constexpr std::uint32_t disk_signature = 0x0000'0101;
constexpr std::uint32_t optical_signature = 0xEB14'0101;

// Offsets within a port's DMA memory, after the data buffer.
constexpr std::size_t list_at = disk_piece_bytes_max;
constexpr std::size_t frames_at = list_at + 1024;
constexpr std::size_t table_at = frames_at + 256;

enum class Code : std::uint8_t { trim = 0x06, read = 0x25, write = 0x35, flush = 0xEA, identify = 0xEC };

struct Command {
  Code code;
  std::uint64_t sector = 0;
  std::uint64_t count = 0;
};

class Port final : public BlockDevice {
 public:
  Port(Registers controller, unsigned number, bool can_interrupt, Fibers& fibers)
      : controller_(controller),
        port_(controller.from(first_port + number * port_bytes)),
        number_(number),
        can_interrupt_(can_interrupt),
        fibers_(fibers),
        memory_(take_dma_memory(list_at + abi::page_bytes)) {}

  // False if the attached device is not a disk.
  std::expected<bool, std::string_view> start(const std::string& place) {
    const bool has_wide_addresses = controller_.read(capabilities) >> 31 != 0;
    if (!has_wide_addresses && physical_address(&memory_.back()) > UINT32_MAX) {
      return std::unexpected("reaches only the first 4 GiB of memory; give the machine less than 3 GiB");
    }
    if (!restart()) {
      return std::unexpected("has a port that does not start");
    }
    if (port_.read(signature) != disk_signature) {
      return false;
    }
    if (!identify()) {
      return std::unexpected("has a disk that fails the IDENTIFY command");
    }
    std::array<std::uint8_t, 20> serial{};
    for (std::size_t at = 0; at < serial.size(); ++at) {
      serial[at] = facts_[20 + (at ^ 1)];
    }
    name_ = fmt::format("SATA disk {} at {}{}", number_, place, describe_serial(serial));
    return true;
  }

  [[nodiscard]] std::string name() const override { return name_; }

  Geometry geometry() override {
    std::ignore = identify();
    return geometry_;
  }

  Outcome<> read_once(std::uint64_t offset, MutableBytes out) override {
    return in_pieces(offset, out, disk_piece_bytes_max, [&](std::uint64_t at, MutableBytes piece) {
      return run(on_range(Code::read, at, piece.size()), {}, piece);
    });
  }

  Outcome<> write_once(std::uint64_t offset, Bytes bytes) override {
    return in_pieces(offset, bytes, disk_piece_bytes_max, [&](std::uint64_t at, Bytes piece) {
      return run(on_range(Code::write, at, piece.size()), piece);
    });
  }

  Outcome<> flush() override { return run({Code::flush}); }

  void release(std::uint64_t offset, std::uint64_t bytes) override {
    constexpr std::uint64_t step = 16 * mib;
    for (std::uint64_t done = 0; done < bytes && (word(169) & 1) != 0; done += step) {
      const Command range = on_range(Code::trim, offset + done, std::min(step, bytes - done));
      std::array<std::uint8_t, 512> ranges{};
      fields::write(ranges.data(), range.count << 48 | range.sector);
      if (!run({Code::trim, 0, 1}, ranges)) {
        return;
      }
    }
  }

 private:
  [[nodiscard]] std::uint16_t word(std::size_t index) const {
    return little_endian_at<std::uint16_t>(facts_, 2 * index);
  }

  [[nodiscard]] Command on_range(Code code, std::uint64_t offset, std::uint64_t bytes) const {
    return {code, offset / geometry_.sector_bytes, bytes / geometry_.sector_bytes};
  }

  Outcome<> identify() {
    TERNMQ_TRY(run({Code::identify}, {}, facts_));
    const bool has_long_addresses = (word(83) >> 10 & 1) != 0;
    const bool names_sector_size = (word(106) & 0xD000) == 0x5000;
    set_size(geometry_, has_long_addresses ? little_endian_at<std::uint64_t>(facts_, 200) : 0,
             names_sector_size ? 2 * little_endian_at<std::uint32_t>(facts_, 234) : 512);
    return {};
  }

  // Polls, because these bits change without an interrupt.
  bool await_clear(std::size_t offset, std::uint32_t bits) {
    return await_disk(fibers_, false, [&] { return (port_.read(offset) & bits) == 0; });
  }

  bool switch_off(std::uint32_t bit, std::uint32_t still_on) {
    port_.write(port_control, port_.read(port_control) & ~bit);
    return await_clear(port_control, still_on);
  }

  // Also used after an error, which stops the port. Afterwards no earlier command still uses the DMA memory.
  bool restart() {
    if (!switch_off(runs_commands, still_runs) || !switch_off(receives_frames, still_receives)) {
      return false;
    }
    port_.write_halves(command_list, physical_address(&memory_[list_at]));
    port_.write_halves(received_frames, physical_address(&memory_[frames_at]));
    port_.write(port_control, port_.read(port_control) | receives_frames);
    if ((port_.read(task_file) & busy_or_transferring) != 0) {
      port_.write(link_control, port_.read(link_control) | 1);
      fibers_.wait_until([] { return false; }, kernel::run_time() + 2ms);
      port_.write(link_control, port_.read(link_control) & ~0xFU);
    }
    if (!await_disk(fibers_, false, [&] {
          port_.write(link_errors, UINT32_MAX);  // A pending link error blocks the device's reply.
          return (port_.read(task_file) & busy_or_transferring) == 0;
        })) {
      return false;
    }
    port_.write(unmasked_causes, can_interrupt_ ? completions | errors : 0);
    port_.write(port_control, port_.read(port_control) | runs_commands);
    return true;
  }

  void write_request(const Command& command, std::size_t bytes, bool is_outward) {
    constexpr std::uint32_t frame_words = 5;
    constexpr std::uint32_t command_to_device = 0x8027;
    constexpr std::uint32_t counts_sectors = 0x40 << 24;
    const auto data_bytes = static_cast<std::uint32_t>(bytes);
    const std::uint32_t feature = command.code == Code::trim ? 1 : 0;
    const std::array<std::uint32_t, frame_words> frame{
        command_to_device | std::uint32_t{std::to_underlying(command.code)} << 16 | feature << 24,
        static_cast<std::uint32_t>(command.sector & 0xFF'FFFF) | counts_sectors,
        static_cast<std::uint32_t>(command.sector >> 24 & 0xFF'FFFF), static_cast<std::uint32_t>(command.count)};
    std::memcpy(&memory_[table_at], frame.data(), sizeof(frame));
    fields::write(fields::write(&memory_[table_at + 0x80], physical_address(memory_.data())) + 4, data_bytes - 1);
    const std::uint64_t header = frame_words | (is_outward ? 1 << 6 : 0) | (bytes != 0 ? 1 << 16 : 0);
    fields::write(fields::write(&memory_[list_at], header), physical_address(&memory_[table_at]));
  }

  // At most one of `out` and `in` may be non-empty.
  Outcome<> run(const Command& command, Bytes out = {}, MutableBytes in = {}) {
    if (has_failed_ && !restart()) {
      return fail("the disk does not answer");
    }
    copy_bytes(memory_.data(), out);
    write_request(command, out.size() + in.size(), !out.empty());
    port_.write(causes, UINT32_MAX);
    controller_.write(pending_ports, 1U << number_);
    port_.write(issued, 1);
    const auto has_error = [this] { return (port_.read(causes) & errors) != 0; };
    // IDENTIFY is polled: as a PIO command, it may interrupt before its slot is free.
    const bool is_answered = await_disk(fibers_, can_interrupt_ && command.code != Code::identify,
                                        [&] { return (port_.read(issued) & 1) == 0 || has_error(); });
    const std::uint32_t task = port_.read(task_file);
    has_failed_ = !is_answered || has_error() || (task & 1) != 0 ||
                  (!in.empty() && little_endian_at<std::uint32_t>(memory_, list_at + 4) != in.size());
    port_.write(causes, UINT32_MAX);  // Left pending, this would block the interrupt that all ports share.
    controller_.write(pending_ports, 1U << number_);
    if (has_failed_) {
      return fail(is_answered ? fmt::format("the disk reports an I/O error, with status {:#x}", task & 0xFFFF)
                              : "the disk does not answer");
    }
    copy_bytes(in.data(), memory_.first(in.size()));
    return {};
  }

  Registers controller_;
  Registers port_;
  unsigned number_;
  bool can_interrupt_;
  bool has_failed_ = false;
  Fibers& fibers_;
  MutableBytes memory_;
  std::string name_;
  std::array<std::uint8_t, 512> facts_{};
  Geometry geometry_;
};

void take_from_firmware(Registers controller) {
  constexpr std::uint32_t firmware_has_it = 1;
  constexpr std::uint32_t system_wants_it = 2;
  if ((controller.read(more_capabilities) & 1) != 0) {
    controller.write(owner, controller.read(owner) | system_wants_it);
    std::ignore = await_at_boot(2s, [&] { return (controller.read(owner) & firmware_has_it) == 0; });
  }
}

bool may_have_disk(Registers controller, Registers port) {
  const auto is_linked = [&] { return (port.read(link_status) & 0xF) == 3; };
  const bool spins_up_on_demand = (controller.read(capabilities) >> 27 & 1) != 0;
  port.write(unmasked_causes, 0);
  port.write(port_control, port.read(port_control) | spun_up_and_powered);
  return await_at_boot(spins_up_on_demand ? 50ms : 0ms, is_linked) && port.read(signature) != optical_signature;
}

}  // namespace ahci
}  // namespace

Added add_ahci(const PciFunction& function, Fibers& fibers, Devices& devices) {
  constexpr std::uint32_t works_as_ahci = 1U << 31;
  constexpr std::uint32_t interrupts = 2;
  function.enable();
  const auto controller = function.map(5, 0, ahci::first_port + 32 * ahci::port_bytes);
  if (!controller) {
    return std::unexpected("has no registers that can be reached");
  }
  ahci::take_from_firmware(*controller);
  controller->write(ahci::control, works_as_ahci);
  const bool can_interrupt = function.enable_msi();
  const std::uint32_t ports = controller->read(ahci::ports);
  Added added;  // If a port fails, the others are still added, for the diagnosis.
  for (unsigned number = 0; number < 32 && devices.size() < disks_max; ++number) {
    if ((ports >> number & 1) == 0 ||
        !ahci::may_have_disk(*controller, controller->from(ahci::first_port + number * ahci::port_bytes))) {
      continue;
    }
    auto port = std::make_unique<ahci::Port>(*controller, number, can_interrupt, fibers);
    const auto is_disk = port->start(function.name());
    if (!is_disk) {
      added = std::unexpected(is_disk.error());
    } else if (*is_disk) {
      devices.push_back(std::move(port));
    }
  }
  controller->write(ahci::pending_ports, UINT32_MAX);
  controller->write(ahci::control, works_as_ahci | (can_interrupt ? interrupts : 0));
  return added;
}

}  // namespace ternmq::unikernel
