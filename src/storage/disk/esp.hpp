// The EFI system partition: a FAT16 volume with GRUB, its script, and its environment block, which says what to boot.
#pragma once
#include <optional>

#include "storage/volume/block_device.hpp"

namespace ternmq::storage {

inline constexpr std::uint64_t esp_bytes = 32 * mib;

// Systems are 'a' and 'b'. GRUB clears `trial` when it boots that system, so one that is never confirmed runs once.
struct BootChoice {
  char good = 'a';
  char trial = 0;
  bool is_signed = false;  // If set, UEFI boots the copy of the good system that is embedded in the signed GRUB.

  bool operator==(const BootChoice&) const = default;
};

struct Esp {
  BlockDevice& device;
  std::uint64_t start;

  // Leaves the boot choice blank, so no system counts as installed until `write_choice`.
  [[nodiscard]] Outcome<> format(std::uint32_t sector_bytes, Bytes x86_program, Bytes arm_program, Bytes script) const;
  // Nothing if no system is installed.
  [[nodiscard]] Outcome<std::optional<BootChoice>> read_choice() const;
  // It changes one sector, and flushes.
  [[nodiscard]] Outcome<> write_choice(BootChoice choice) const;
};

}  // namespace ternmq::storage
