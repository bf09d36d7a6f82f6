// The boot protocol passes only one initrd, so the modules come in a "newc" cpio archive, in the order of
// `abi::Module`.
#include <algorithm>

#include "aarch64/board.hpp"
#include "acpi_tables.hpp"
#include "memory.hpp"

namespace ternmq::kernel::arch {
namespace {

constexpr std::uint64_t header_bytes = 110;

std::uint64_t hex_at(std::uintptr_t address) {
  std::uint64_t number = 0;
  for (const char digit : peek<std::array<char, 8>>(address)) {
    number = number * 16 + static_cast<std::uint64_t>(digit <= '9' ? digit - '0' : (digit | 0x20) - 'a' + 10) % 16;
  }
  return number;
}

bool has_member_at(std::uintptr_t at, Range archive) {
  return at + header_bytes < archive.end && acpi::has_text_at(at, "070701") &&
         !acpi::has_text_at(at + header_bytes, "TRAILER!!!");
}

}  // namespace

void split_modules(Range initrd, BootInfo& facts) {
  facts.modules = {initrd};
  std::uintptr_t at = initrd.begin;
  for (Range& module : facts.modules) {
    if (!has_member_at(at, initrd)) {
      return;
    }
    module.begin = std::min(at + memory::round_up(header_bytes + hex_at(at + 94), 4), initrd.end);
    module.end = std::min(module.begin + hex_at(at + 54), initrd.end);
    at = memory::round_up(module.end, 4);
  }
}

}  // namespace ternmq::kernel::arch
