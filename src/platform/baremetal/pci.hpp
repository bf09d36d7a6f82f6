// Finds devices on the PCI buses, and reaches their registers.
#pragma once
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "platform/baremetal/processor.hpp"

namespace ternmq::metal {

// A window of a device's registers, in memory or in ports.
class Registers {
 public:
  Registers() = default;
  Registers(std::uintptr_t base, bool are_ports) : base_(base), are_ports_(are_ports) {}

  [[nodiscard]] Registers from(std::size_t offset) const { return {base_ + offset, are_ports_}; }

  template <typename Word>
  [[nodiscard]] Word read(std::size_t offset) const {
    return are_ports_ ? processor::read_port<Word>(static_cast<std::uint16_t>(base_ + offset))
                      : *processor::at_address<volatile Word>(base_ + offset);
  }

  template <typename Word>
  void write(std::size_t offset, std::type_identity_t<Word> value) const {
    if (are_ports_) {
      processor::write_port(static_cast<std::uint16_t>(base_ + offset), value);
    } else {
      *processor::at_address<volatile Word>(base_ + offset) = value;
    }
  }

  void write_halves(std::size_t offset, std::uint64_t value) const {
    write<std::uint32_t>(offset, static_cast<std::uint32_t>(value));
    write<std::uint32_t>(offset + 4, static_cast<std::uint32_t>(value >> 32));
  }

 private:
  std::uintptr_t base_ = 0;
  bool are_ports_ = false;
};

// For one CPU at a time: all functions share the way to their configuration.
class PciFunction {
 public:
  explicit PciFunction(std::uint16_t place) : place_(place) {}

  // As in 00:04.0.
  [[nodiscard]] std::string name() const;

  [[nodiscard]] std::uint32_t read(unsigned offset) const;
  void write(unsigned offset, std::uint32_t value) const;

  // The offsets of the capabilities of this kind.
  [[nodiscard]] std::vector<unsigned> capabilities(std::uint8_t kind) const;

  // Lets it decode its windows and reach memory. Windows that the firmware left unplaced are placed.
  void enable() const;
  // Nothing if the window is not there, or cannot be mapped.
  [[nodiscard]] std::optional<Registers> map(unsigned window, std::size_t offset, std::size_t bytes) const;

  // Turns MSI-X on, with entry N waking CPU N. Returns how many entries it set: none if there is no MSI-X.
  [[nodiscard]] std::uint32_t route_messages(std::uint32_t cpus) const;

 private:
  void place_windows() const;

  std::uint16_t place_;  // Bus, device and function.
};

// All of one vendor's functions, those behind bridges too.
std::vector<PciFunction> find_pci_functions(std::uint16_t vendor);

}  // namespace ternmq::metal
