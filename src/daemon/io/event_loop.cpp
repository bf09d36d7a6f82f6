#include "daemon/io/event_loop.hpp"

#include <sys/eventfd.h>

namespace ternmq::host {

void ring(const Descriptor& wake_event) { eventfd_write(wake_event.get(), 1); }

bool EventLoop::must_back_off_after(int accept_error) {
  if (accept_error == ECONNABORTED || accept_error == EINTR || accept_error == EAGAIN) {
    return false;
  }
  accept_warnings_.warn(read_clocks().run, [&] {
    return fmt::format("cannot accept connections for now: {}{}", error_text(accept_error),
                       accept_error == EMFILE ? "; raise the open-file limit" : "");
  });
  return true;
}

}  // namespace ternmq::host
