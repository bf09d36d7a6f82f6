// Scrolling text on a VGA text screen or a framebuffer.
#pragma once
#include <string_view>

#include "boot_info.hpp"

namespace ternmq::kernel::screen {

// The display's address must be mapped for the kernel. Calling this again keeps the text.
void attach(const Display& display);
void write_line(std::string_view heading, std::string_view rest);

}  // namespace ternmq::kernel::screen
