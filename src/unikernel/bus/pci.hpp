// Finds devices on the PCI buses, and reaches their registers.
#pragma once
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "unikernel/bus/registers.hpp"

namespace ternmq::unikernel {

// Not thread-safe: all functions share the same configuration ports.
class PciFunction {
 public:
  PciFunction(std::uint16_t bdf, std::uint16_t alias) : bdf_(bdf), alias_(alias), ids_(read(0)) {}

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

  // Enables its BARs and bus mastering. BARs that the firmware left unassigned get an address.
  void enable() const;
  // Maps part of a BAR. Empty if there is no such BAR, or it cannot be mapped.
  [[nodiscard]] std::optional<Registers> map(unsigned bar, std::size_t offset, std::size_t bytes) const;

  // Turns MSI-X on, with entry N waking CPU N. Returns how many entries it set: none if there is no MSI-X.
  [[nodiscard]] std::uint32_t enable_msix(std::uint32_t cpus) const;
  // Turns plain MSI on, for the first CPU. False if there is none.
  [[nodiscard]] bool enable_msi() const;

 private:
  void assign_bars() const;

  std::uint16_t bdf_;    // Bus, device and function.
  std::uint16_t alias_;  // The requester id of its DMA, which a bridge to conventional PCI changes.
  std::uint32_t ids_;
};

// Includes the functions behind bridges.
std::vector<PciFunction> find_pci_functions();

}  // namespace ternmq::unikernel
