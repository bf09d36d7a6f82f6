// The serial port and the screen, as one place to write to from any CPU.
#pragma once
#include <string_view>

namespace ternmq::nucleus::console {

void write_line(std::string_view heading, std::string_view rest = {}, bool is_for_screen_too = true);
// For a fatal error: the CPU that holds the console may have been stopped.
void seize();

}  // namespace ternmq::nucleus::console
