// The EFI system partition: a FAT16 volume with GRUB, its script, and the block in which it notes what to boot.
#pragma once
#include <optional>

#include "storage/volume/block_device.hpp"

namespace ternmq::storage {

inline constexpr std::uint64_t esp_bytes = 32 * mib;

// Systems are 'a' and 'b'. GRUB clears `trial` as it starts it, so a system that never says that it works runs once.
struct BootChoice {
  char good = 'a';
  char trial = 0;
  bool is_signed = false;  // UEFI then starts the copy of the good one that is inside its program.

  bool operator==(const BootChoice&) const = default;
};

struct Esp {
  BlockDevice& device;
  std::uint64_t start;

  // The choice is not written, so it is not yet there.
  [[nodiscard]] Outcome<> format(std::uint32_t sector_bytes, Bytes x86_program, Bytes arm_program, Bytes script) const;
  // Nothing if no system is installed.
  [[nodiscard]] Outcome<std::optional<BootChoice>> read_choice() const;
  // It changes one sector, and flushes.
  [[nodiscard]] Outcome<> write_choice(BootChoice choice) const;
};

}  // namespace ternmq::storage
