// What the drivers of serial ports share.
#pragma once

namespace ternmq::kernel {

// A port that nobody reads on the host must not block the broker. After one timeout, each call polls it only once,
// until it has room again.
template <typename HasRoom>
bool await_serial_room(HasRoom has_room) {
  constexpr int polls_max = 2000;  // A poll takes at least 1 us, and a full FIFO drains in 1.4 ms.
  static bool is_stuck = false;
  for (int tries = is_stuck ? 1 : polls_max; tries > 0; --tries) {
    if (has_room()) {
      is_stuck = false;
      return true;
    }
  }
  is_stuck = true;
  return false;
}

}  // namespace ternmq::kernel
