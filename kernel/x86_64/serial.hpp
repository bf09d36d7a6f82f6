// The first serial port, if there is one: 115200 baud, 8 bits, no parity.
#pragma once

namespace ternmq::kernel::arch {

void set_up_serial();
// 0 if nothing has come.
[[nodiscard]] char read_serial();

}  // namespace ternmq::kernel::arch
