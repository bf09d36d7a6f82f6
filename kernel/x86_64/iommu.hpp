// Restricts DMA with Intel's VT-d: admitted devices can access only the shared pages, and the others nothing.
#pragma once
#include "x86_64/acpi.hpp"

namespace ternmq::nucleus::arch {

// Call once the first CPU's APIC is set up.
void set_up_iommus(const AcpiFacts& facts);
void report_stray_dma();

}  // namespace ternmq::nucleus::arch
