// Writes to the serial port and the screen. Safe to call from any CPU.
#pragma once
#include <string_view>

#include "unikernel/sys/abi.hpp"

namespace ternmq::kernel::console {

// False if the serial port did not take all of it.
bool write_line(std::string_view heading, std::string_view rest = {},
                abi::Outlet outlet = abi::Outlet::serial_and_screen);
// For a fatal error: the CPU that holds the console's lock may have been stopped.
void force_unlock();

}  // namespace ternmq::kernel::console
