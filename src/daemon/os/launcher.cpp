#include "daemon/os/launcher.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/socket.h>

#include <array>
#include <cstdlib>

namespace ternmq::host {

void Launcher::move_to_background() {
  // A restart runs the same command line in the same process.
  const char* const mark = "TERNMQ_IN_BACKGROUND";
  if (const char* const marked = std::getenv(mark); marked != nullptr && marked == std::to_string(getpid())) {
    return;
  }
  std::array<int, 2> ends{};
  const pid_t child = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) == 0 ? fork() : -1;
  if (child < 0) {
    throw std::system_error(errno, std::generic_category(), "cannot move to the background");
  }
  ::close(ends[child == 0 ? 0 : 1]);
  if (child != 0) {
    std::string said;
    std::array<char, 4096> piece{};
    for (ssize_t size = 0; (size = ::read(ends[0], piece.data(), piece.size())) > 0;) {
      said.append(piece.data(), static_cast<std::size_t>(size));
    }
    if (said != ready) {
      fmt::print(stderr, "{}", said.empty() ? "ternmq: the daemon ended before it was ready\n" : said);
    }
    _exit(said == ready ? 0 : 1);
  }
  socket_ = Descriptor(ends[1]);
  setsid();
  setenv(mark, std::to_string(getpid()).c_str(), 1);
  const Descriptor null(::open("/dev/null", O_RDWR | O_CLOEXEC));
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    dup2(null.get(), stream);
  }
}

void Launcher::report(std::string_view failure) {
  if (const Descriptor socket(socket_.release()); socket) {
    ::send(socket.get(), failure.data(), failure.size(), MSG_NOSIGNAL);
  }
}

}  // namespace ternmq::host
