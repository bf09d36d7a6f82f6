#include "console.hpp"

#include <mutex>

#include "arch.hpp"
#include "screen.hpp"
#include "unikernel/sys/spin_lock.hpp"

namespace ternmq::kernel::console {
namespace {
SpinLock lock;
}

bool write_line(std::string_view heading, std::string_view rest, abi::Outlet outlet) {
  const std::scoped_lock guard(lock);
  // Write to the screen first, so that it already shows any line that has appeared on the serial port.
  if (outlet == abi::Outlet::screen || outlet == abi::Outlet::serial_and_screen) {
    screen::write_line(heading, rest);
  }
  if (outlet == abi::Outlet::screen) {
    return true;
  }
  return arch::write_serial(heading) && arch::write_serial(rest) &&
         arch::write_serial(outlet == abi::Outlet::serial_unended ? std::string_view() : "\r\n");
}

void force_unlock() { lock.unlock(); }

}  // namespace ternmq::kernel::console
