// Scrolling text on a VGA text screen or a framebuffer.
#pragma once
#include <string_view>

#include "boot_facts.hpp"

namespace ternmq::nucleus::screen {

// The display's address is one that the nucleus can write to. Calling this again keeps the text.
void attach(const Display& display);
void write(std::string_view text);

}  // namespace ternmq::nucleus::screen
