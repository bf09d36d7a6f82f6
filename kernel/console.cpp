#include "console.hpp"

#include <mutex>

#include "arch.hpp"
#include "platform/baremetal/spin_lock.hpp"
#include "screen.hpp"

namespace ternmq::nucleus::console {
namespace {
SpinLock lock;
}

void write(std::string_view text, bool is_for_screen_too) {
  const std::scoped_lock guard(lock);
  // The screen comes first, so that it shows whatever the serial port has said.
  if (is_for_screen_too) {
    screen::write(text);
  }
  arch::write_serial(text);
}

void seize() { lock.unlock(); }

}  // namespace ternmq::nucleus::console
