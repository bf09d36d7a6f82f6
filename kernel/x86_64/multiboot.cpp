#include "x86_64/multiboot.hpp"

#include "memory.hpp"
#include "platform.hpp"
#include "words.hpp"

namespace ternmq::kernel::arch {
namespace {

constexpr std::uint32_t version2_magic = 0x36D7'6289;
constexpr Display vga_text{
    .kind = Display::Kind::text, .address = 0xB8000, .line_bytes = 160, .width = 80, .height = 25};

enum class Tag : std::uint8_t {
  command_line = 1,
  module = 3,
  memory_map = 6,
  framebuffer = 8,
  uefi_table = 12,
  old_acpi = 14,
  new_acpi = 15,
};

std::uint32_t word_at(std::uintptr_t address) { return peek<std::uint32_t>(address); }

void read_memory_entry(std::uintptr_t entry) {
  constexpr std::uint32_t available = 1;
  if (word_at(entry + 16) == available) {
    memory::add({peek<std::uint64_t>(entry), peek<std::uint64_t>(entry) + peek<std::uint64_t>(entry + 8)});
  }
}

Display read_framebuffer(std::uintptr_t tag) {
  constexpr std::uint8_t ega_text = 2;
  return {.kind = peek<std::uint8_t>(tag + 29) == ega_text ? Display::Kind::text : Display::Kind::pixels,
          .address = peek<std::uint64_t>(tag + 8),
          .line_bytes = word_at(tag + 16),
          .width = word_at(tag + 20),
          .height = word_at(tag + 24),
          .pixel_bytes = (peek<std::uint8_t>(tag + 28) + 7U) / 8};
}

void read_version1(std::uintptr_t information, BootInfo& facts) {
  const std::uint32_t flags = word_at(information);
  facts.display = vga_text;
  if (has_bit(flags, 2)) {
    facts.set_command_line(processor::at_address<char>(word_at(information + 16)));
  }
  for (std::size_t i = 0; has_bit(flags, 3) && i < word_at(information + 20) && i < facts.modules.size(); ++i) {
    const std::uintptr_t module = word_at(information + 24) + 16 * i;
    facts.modules[i] = {word_at(module), word_at(module + 4)};
  }
  if (has_bit(flags, 6)) {
    const std::uintptr_t map = word_at(information + 48);
    for (std::uintptr_t entry = map; entry < map + word_at(information + 44); entry += word_at(entry) + 4) {
      read_memory_entry(entry + 4);
    }
  }
}

void read_version2(std::uintptr_t information, BootInfo& facts) {
  std::size_t modules = 0;
  for (std::uintptr_t tag = information + 8; word_at(tag) != 0; tag += memory::round_up(word_at(tag + 4), 8)) {
    switch (static_cast<Tag>(word_at(tag))) {
      case Tag::command_line:
        facts.set_command_line(processor::at_address<char>(tag + 8));
        break;
      case Tag::module:
        if (modules < facts.modules.size()) {
          facts.modules[modules++] = {word_at(tag + 8), word_at(tag + 12)};
        }
        break;
      case Tag::memory_map:
        for (std::uintptr_t entry = tag + 16; entry < tag + word_at(tag + 4); entry += word_at(tag + 8)) {
          read_memory_entry(entry);
        }
        break;
      case Tag::framebuffer:
        facts.display = read_framebuffer(tag);
        break;
      case Tag::uefi_table:
        platform.machine.has_uefi = true;
        break;
      case Tag::old_acpi:
        facts.acpi_root = facts.acpi_root != 0 ? facts.acpi_root : tag + 8;
        break;
      case Tag::new_acpi:
        facts.acpi_root = tag + 8;
        break;
      default:
        break;
    }
  }
}

}  // namespace

void read_multiboot(std::uint32_t magic, std::uintptr_t information, BootInfo& facts) {
  (magic == version2_magic ? read_version2 : read_version1)(information, facts);
}

}  // namespace ternmq::kernel::arch
