// Finds an Arm machine's CPUs, interrupt controllers, console and buses in its ACPI tables.
#include "aarch64/board.hpp"
#include "acpi_tables.hpp"
#include "platform.hpp"

namespace ternmq::kernel::arch {
namespace {

using namespace acpi;

enum class Controller : std::uint8_t { cpu = 0x0B, distributor, msi_frame, redistributors, its };

void read_cpu(std::uintptr_t entry) {
  constexpr std::uint64_t redistributor_bytes = 128 << 10;
  if (!has_bit(peek<std::uint32_t>(entry + 12), 0)) {
    return;
  }
  board.cpus.add(peek<std::uint64_t>(entry + 68));
  board.cpu_interface = peek<std::uint64_t>(entry + 32);
  if (const auto own = peek<std::uint64_t>(entry + 60); own != 0) {
    board.redistributors.add({own, own + redistributor_bytes});
  }
}

void read_controllers(std::uintptr_t table) {
  for (const std::uintptr_t entry : Entries<std::uint8_t>{table + header_bytes + 8, end_of(table)}) {
    switch (peek<Controller>(entry)) {
      case Controller::cpu:
        read_cpu(entry);
        break;
      case Controller::distributor:
        board.distributor = peek<std::uint64_t>(entry + 8);
        break;
      case Controller::msi_frame:
        board.msi_frame = peek<std::uint64_t>(entry + 8);
        break;
      case Controller::redistributors:
        board.redistributors.add(
            {peek<std::uint64_t>(entry + 4), peek<std::uint64_t>(entry + 4) + peek<std::uint32_t>(entry + 12)});
        break;
      case Controller::its:
        board.its = board.its != 0 ? board.its : peek<std::uint64_t>(entry + 8);
        break;
    }
  }
}

void read_console(std::uintptr_t table) {
  constexpr std::uint8_t in_words = 3;
  const auto kind = peek<std::uint8_t>(table + 36);
  const bool is_16550 = kind == 0x00 || kind == 0x01 || kind == 0x12;
  if (is_16550 || kind == 0x03 || kind == 0x0D || kind == 0x0E) {
    board.serial = {peek<std::uint64_t>(table + 44), !is_16550, peek<std::uint8_t>(table + 43) == in_words ? 4U : 1U};
  }
}

// Reads the first ID mapping of the first PCI root complex from the IO Remapping Table (IORT).
void read_device_ids(std::uintptr_t table) {
  constexpr std::uint8_t pci_root = 2;
  for (const std::uintptr_t node : Entries<std::uint16_t, 1>{table + peek<std::uint32_t>(table + 40), end_of(table)}) {
    if (peek<std::uint8_t>(node) == pci_root && peek<std::uint32_t>(node + 8) != 0) {
      const std::uintptr_t mapping = node + peek<std::uint32_t>(node + 12);
      board.first_device_id = peek<std::uint32_t>(mapping + 8) - peek<std::uint32_t>(mapping);
      return;
    }
  }
}

// Scans the DSDT without an AML interpreter: hypervisors write each virtio-mmio device as its hardware id, a fixed
// memory range and an interrupt.
void read_virtio_slots(std::uintptr_t table) {
  constexpr std::string_view memory{"\x86\x09\x00", 3};
  constexpr std::string_view interrupt{"\x89\x06\x00", 3};
  bool is_in_slot = false;
  for (std::uintptr_t at = table + header_bytes; at + 21 <= end_of(table); ++at) {
    is_in_slot = is_in_slot || has_text_at(at, "LNRO0005");
    if (is_in_slot && has_text_at(at, memory) && has_text_at(at + 12, interrupt)) {
      board.virtio_slots.add({peek<std::uint32_t>(at + 4), peek<std::uint32_t>(at + 17)});
      is_in_slot = false;
    }
  }
}

}  // namespace

void read_acpi(std::uintptr_t root_pointer) {
  const Tables tables{root_pointer, UINT64_MAX};
  if (const std::uintptr_t table = tables.find("APIC")) {
    read_controllers(table);
  }
  if (const std::uintptr_t table = tables.find("SPCR")) {
    read_console(table);
  }
  if (const std::uintptr_t table = tables.find("IORT")) {
    read_device_ids(table);
  }
  if (const std::uintptr_t table = tables.find("MCFG"); table != 0 && table + 60 <= end_of(table)) {
    platform.buses.pci_physical = peek<std::uint64_t>(table + 44);
    platform.buses.pci_bus_count = peek<std::uint8_t>(table + 55) + 1U;
  }
  if (const std::uintptr_t table = tables.find("FACP")) {
    board.has_psci = has_bit(peek<std::uint8_t>(table + 129), 0);
    board.psci_uses_hvc = has_bit(peek<std::uint8_t>(table + 129), 1);
    const auto wide = peek<std::uint64_t>(table + 140);
    read_virtio_slots(wide != 0 ? wide : peek<std::uint32_t>(table + 40));
  }
}

}  // namespace ternmq::kernel::arch
