// What the ISO's install entries do: put this system on a disk, and switch the machine off.
#pragma once
#include "unikernel/storage/disks.hpp"

namespace ternmq::unikernel {

// An update keeps the installed configuration, unless `replaces_configuration` asks for the ISO's.
[[noreturn]] void install(Disks& disks, bool replaces_configuration);

}  // namespace ternmq::unikernel
