// Restricts DMA with Intel's VT-d: admitted devices can access only the shared pages, and the others nothing.
#pragma once
#include "x86_64/acpi.hpp"

namespace ternmq::kernel::arch {

// Call once the first CPU's APIC is set up.
void set_up_iommus(const AcpiInfo& facts);
void report_stray_dma();

}  // namespace ternmq::kernel::arch
