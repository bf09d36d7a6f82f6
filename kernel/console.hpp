// The serial port and the screen, as one place to write to from any CPU.
#pragma once
#include <string_view>

#include "unikernel/sys/abi.hpp"

namespace ternmq::nucleus::console {

// False if the serial port did not take all of it.
bool write_line(std::string_view heading, std::string_view rest = {},
                abi::Outlet outlet = abi::Outlet::serial_and_screen);
// For a fatal error: the CPU that holds the console may have been stopped.
void seize();

}  // namespace ternmq::nucleus::console
