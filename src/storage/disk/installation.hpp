// Installs a system on a ternmq disk. There are two system partitions, so an update never overwrites the working one.
#pragma once
#include "storage/disk/esp.hpp"
#include "storage/disk/layout.hpp"

namespace ternmq::storage {

struct System {
  std::array<Bytes, 2> kernels;  // For x86-64 and aarch64. One may be empty.
  Bytes configuration;
  Bytes loader;  // The archive that make-iso builds: GRUB for BIOS and UEFI, and its scripts.

  // For Secure Boot. Its UEFI programs then hold the kernels and the configuration too.
  [[nodiscard]] bool is_signed() const;
};

// None of these touches the data partition.
struct Installation {
  BlockDevice& device;
  const Layout& layout;

  // Nothing if no system is installed.
  [[nodiscard]] Outcome<std::optional<BootChoice>> choice() const { return esp().read_choice(); }
  [[nodiscard]] Outcome<std::vector<std::uint8_t>> read_configuration(char system) const;

  // The first installation also writes the boot loader. An update is booted once on trial. If the old or the new system
  // is signed, there is no trial, and the boot loader is replaced too.
  [[nodiscard]] Outcome<> install(const System& system) const;
  // Makes a system that booted on trial the default.
  [[nodiscard]] Outcome<> confirm(char system) const { return esp().write_choice({system}); }

 private:
  [[nodiscard]] Esp esp() const { return {device, layout.span_of(Partition::esp).begin}; }
  [[nodiscard]] Span place_of(char system) const {
    return layout.span_of(system == 'a' ? Partition::system_a : Partition::system_b);
  }
  [[nodiscard]] Outcome<> write_system(char name, const System& system) const;
  [[nodiscard]] Outcome<> write_loader(Bytes loader) const;
};

}  // namespace ternmq::storage
