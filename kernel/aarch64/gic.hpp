// The generic interrupt controller, in its versions 2 and 3.
#pragma once
#include <cstdint>

namespace ternmq::nucleus::arch {

// On each CPU, the first before the others.
void set_up_gic(std::uint32_t cpu);
// Ends all that are pending, and wakes the broker for a device's.
void take_interrupts();

}  // namespace ternmq::nucleus::arch
