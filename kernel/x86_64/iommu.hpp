// Confines devices with Intel's VT-d: those that are admitted reach the shared pages, and the others nothing.
#pragma once
#include "x86_64/acpi.hpp"

namespace ternmq::nucleus::arch {

// Once the first CPU takes interrupts.
void set_up_iommus(const AcpiFacts& facts);
void report_stray_dma();

}  // namespace ternmq::nucleus::arch
