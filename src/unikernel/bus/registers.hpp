// A block of a device's registers, memory-mapped or in I/O ports.
#pragma once
#include <cstdint>
#include <optional>

#include "unikernel/sys/kernel.hpp"

namespace ternmq::unikernel {

// A register write is ordered after all earlier memory writes, and a register read before all later memory reads.
class Registers {
 public:
  Registers() = default;
  Registers(std::uintptr_t base, bool are_ports) : base_(base), are_ports_(are_ports) {}

  // Empty if the range overlaps RAM, or is too large.
  [[nodiscard]] static std::optional<Registers> map(std::uint64_t physical, std::size_t bytes) {
    const std::uintptr_t address = kernel::call(abi::Call::map_device, physical, bytes);
    return address == 0 ? std::nullopt : std::optional(Registers(address, false));
  }

  [[nodiscard]] Registers from(std::size_t offset) const { return {base_ + offset, are_ports_}; }

  template <typename Word = std::uint32_t>
  [[nodiscard]] Word read(std::size_t offset) const {
    const Word value = are_ports_ ? processor::read_port<Word>(static_cast<std::uint16_t>(base_ + offset))
                                  : processor::device_word<Word>(base_ + offset);
    processor::order_with_devices();
    return value;
  }

  template <typename Word = std::uint32_t>
  void write(std::size_t offset, std::type_identity_t<Word> value) const {
    processor::order_with_devices();
    if (are_ports_) {
      processor::write_port(static_cast<std::uint16_t>(base_ + offset), value);
    } else {
      processor::device_word<Word>(base_ + offset) = value;
    }
  }

  void write_halves(std::size_t offset, std::uint64_t value) const {
    write(offset, static_cast<std::uint32_t>(value));
    write(offset + 4, static_cast<std::uint32_t>(value >> 32));
  }

 private:
  std::uintptr_t base_ = 0;
  bool are_ports_ = false;
};

// Polls until `holds` is true, and sleeps in between, so use it only at boot. False on a timeout.
template <typename Condition>
[[nodiscard]] bool await_at_boot(Duration timeout, Condition holds) {
  const RunTime deadline = kernel::run_time() + timeout;
  for (RunTime now = kernel::run_time(); !holds(); now = kernel::run_time()) {
    if (now > deadline) {
      return holds();
    }
    kernel::sleep_until(now + std::chrono::microseconds{200});
  }
  return true;
}

}  // namespace ternmq::unikernel
