// Information from the firmware and the boot loader.
#pragma once
#include <algorithm>
#include <array>
#include <cstdint>
#include <string_view>

#include "unikernel/sys/abi.hpp"

namespace ternmq::kernel {

struct Range {
  std::uint64_t begin = 0;
  std::uint64_t end = 0;

  [[nodiscard]] std::uint64_t bytes() const { return end - begin; }
};

struct Display {
  enum class Kind : std::uint8_t { none, text, pixels };

  Kind kind = Kind::none;
  std::uint64_t address = 0;
  std::uint32_t line_bytes = 0;
  std::uint32_t width = 0;  // In characters or in pixels.
  std::uint32_t height = 0;
  std::uint32_t pixel_bytes = 0;
  bool may_be_cached = true;
};

struct BootInfo {
  Display display;
  std::array<Range, abi::module_count> modules;
  decltype(abi::Start::command_line) command_line{};
  std::uint64_t acpi_root = 0;

  // Copies the text up to its first NUL. Wide characters are truncated to their low byte.
  template <typename Letter>
  void set_command_line(const Letter* text, std::size_t letters_max = SIZE_MAX) {
    command_line = {};
    for (std::size_t i = 0; i + 1 < command_line.size() && i < letters_max && text[i] != 0; ++i) {
      command_line[i] = static_cast<char>(text[i]);
    }
  }

  [[nodiscard]] bool has_word(std::string_view word) const { return !std::ranges::search(command_line, word).empty(); }
};

}  // namespace ternmq::kernel
