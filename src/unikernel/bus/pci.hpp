// Finds devices on the PCI buses, and reaches their registers.
#pragma once
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "unikernel/bus/registers.hpp"

namespace ternmq::metal {

// For one CPU at a time: all functions share the way to their configuration.
class PciFunction {
 public:
  PciFunction(std::uint16_t place, std::uint16_t alias) : place_(place), alias_(alias), ids_(read(0)) {}

  [[nodiscard]] std::uint16_t vendor() const { return static_cast<std::uint16_t>(ids_); }
  [[nodiscard]] std::uint16_t model() const { return static_cast<std::uint16_t>(ids_ >> 16); }
  // Its class, subclass and interface, as in 0x010802 for NVMe.
  [[nodiscard]] std::uint32_t kind() const { return read(9); }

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
  // Turns plain MSI on, for the first CPU. False if there is none.
  [[nodiscard]] bool route_one_message() const;

 private:
  void place_windows() const;

  std::uint16_t place_;  // Bus, device and function.
  std::uint16_t alias_;  // What a bridge to conventional PCI makes its accesses seem to come from.
  std::uint32_t ids_;
};

// Those behind bridges too.
std::vector<PciFunction> find_pci_functions();

}  // namespace ternmq::metal
