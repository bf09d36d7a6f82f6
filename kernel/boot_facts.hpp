// What the firmware and the boot loader say of the machine.
#pragma once
#include <array>
#include <cstdint>

#include "platform/baremetal/abi.hpp"

namespace ternmq::nucleus {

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
};

struct BootFacts {
  Display display;
  std::array<Range, abi::module_count> modules;
  decltype(abi::Start::command_line) command_line{};
  std::uint64_t acpi_root = 0;
};

}  // namespace ternmq::nucleus
