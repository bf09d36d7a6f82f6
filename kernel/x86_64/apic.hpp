// Each CPU's local APIC, with its timer.
#pragma once
#include <cstdint>

namespace ternmq::kernel::arch {

// Called on each CPU, once its clock runs. The first also calibrates the timer.
void set_up_apic(std::uint32_t cpu);
[[nodiscard]] std::uint8_t apic_id(std::uint32_t cpu);
void end_interrupt();

void send_init_ipi(std::uint8_t id);
// The CPU begins in real mode at that page.
void send_startup_ipi(std::uint8_t id, std::uintptr_t page);

}  // namespace ternmq::kernel::arch
