// The generic interrupt controller, in its versions 2 and 3.
#pragma once
#include <cstdint>

namespace ternmq::kernel::arch {

// Called on each CPU, on CPU 0 before the others.
void set_up_gic(std::uint32_t cpu);
// Handles and acknowledges all pending interrupts. A device's interrupt wakes the broker.
void take_interrupts();

}  // namespace ternmq::kernel::arch
