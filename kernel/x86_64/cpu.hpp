// Sets up a CPU: its descriptor tables, its protections and its vector registers.
#pragma once
#include <cstdint>

namespace ternmq::kernel::arch {

enum class Vector : std::uint8_t {
  non_maskable = 2,
  call = 3,
  double_fault = 8,
  page_fault = 14,
  first_interrupt = 32,
  timer = 0x40,
  device = 0x41,
  reschedule = 0x42,
  stray_dma = 0x43,
  spurious = 0xFF,
};

inline constexpr std::uint16_t program_data = 0x18 | 3;
inline constexpr std::uint16_t program_code = 0x20 | 3;
// The parts of the vector state that programs may use.
inline constexpr std::uint64_t up_to_avx512 = 0xE7;

// Once, on the first CPU. Faults are reported from then on.
void build_descriptor_tables();
// On each CPU, once its stacks are mapped.
void set_up_this_cpu(std::uint32_t cpu);

[[nodiscard]] bool has_xsave();
// For the thread that this CPU is about to run.
void open_granted_ports(bool opens);

}  // namespace ternmq::kernel::arch
