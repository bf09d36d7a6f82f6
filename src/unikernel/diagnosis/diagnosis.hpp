// Diagnostic mode: checks the machine, and reports whether ternmq can serve on it. It needs no configuration.
#pragma once
#include "unikernel/storage/disks.hpp"

namespace ternmq::unikernel {

// `entropy` names the sources that work.
[[noreturn]] void diagnose(const Hardware& hardware, std::string_view entropy, Disks& disks);

}  // namespace ternmq::unikernel
