// Where this machine has its devices, as ACPI or the device tree says. An address of 0 means that there is none.
#pragma once
#include <cstdint>

#include "boot_info.hpp"
#include "short_list.hpp"

namespace ternmq::kernel::arch {

struct SerialPort {
  std::uint64_t address = 0;
  bool is_pl011 = true;      // Otherwise a 16550.
  std::uint32_t stride = 1;  // Bytes between a 16550's registers.
};

struct Board {
  ShortList<std::uint64_t, abi::cpus_max> cpus;
  bool has_psci = false;
  bool psci_uses_hvc = false;

  std::uint64_t distributor = 0;
  std::uint64_t cpu_interface = 0;                 // GICv2 only.
  ShortList<Range, abi::cpus_max> redistributors;  // GICv3 only.
  // MSIs arrive through a GICv3 ITS or a GICv2m frame.
  std::uint64_t its = 0;
  std::uint64_t msi_frame = 0;
  std::uint32_t first_device_id = 0;  // The ITS device id of the PCI function 00:00.0.

  SerialPort serial;
  std::uint64_t rtc_address = 0;  // A PL031.
  ShortList<abi::MappedDevice, 64> virtio_slots;
};

inline constinit Board board;

// These fill `board`, and the PCI bus in `platform`.
void read_acpi(std::uintptr_t root_pointer);
// Also reads the boot modules and a random seed. In a direct boot it also adds the RAM to `memory`, and reads the
// command line.
void read_device_tree(std::uintptr_t tree, BootInfo& facts, bool is_direct_boot);
// GRUB passes the modules as one cpio archive. Any other initrd is taken to be the configuration.
void split_modules(Range initrd, BootInfo& facts);

}  // namespace ternmq::kernel::arch
