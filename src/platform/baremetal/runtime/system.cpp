// The clocks, and the other small parts of glibc that the libraries were built to expect and musl cannot stand in for.
#include <fmt/core.h>
#include <openssl/bio.h>
#include <sys/time.h>
#include <unistd.h>

#include <cstdarg>
#include <cstring>
#include <ctime>

#include "base/assert.hpp"
#include "platform/baremetal/nucleus.hpp"

namespace nucleus = ternmq::metal::nucleus;
using namespace std::chrono_literals;

namespace {

void check_room(std::size_t bytes, std::size_t room) {
  if (bytes > room) {
    nucleus::fail("a library was about to overrun a buffer");
  }
}

}  // namespace

void ternmq::assertion_failed(const char* condition, const char* file, int line) {
  std::array<char, 512> text{};
  const std::string_view path = file;
  const auto end = fmt::format_to_n(text.data(), text.size(), "ternmq has a bug: {}:{}: {} does not hold",
                                    path.substr(path.rfind('/') + 1), line, condition);
  nucleus::fail({text.data(), end.out});
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name,readability-identifier-naming): not our names.
extern "C" {

char __libc_single_threaded = 0;

int clock_gettime(clockid_t clock, timespec* out) noexcept {
  const ternmq::RunTime now = nucleus::run_time();
  const ternmq::Duration since = clock == CLOCK_REALTIME ? nucleus::since_epoch(now) : now.time_since_epoch();
  *out = {since / 1s, (since % 1s).count()};
  return 0;
}

int gettimeofday(timeval* out, void* /*zone*/) noexcept {
  const ternmq::Duration since = nucleus::since_epoch(nucleus::run_time());
  *out = {since / 1s, since % 1s / 1us};
  return 0;
}

time_t time(time_t* out) noexcept {
  const time_t seconds = nucleus::since_epoch(nucleus::run_time()) / 1s;
  if (out != nullptr) {
    *out = seconds;
  }
  return seconds;
}

pid_t getpid() noexcept { return 1; }

int __xpg_strerror_r(int number, char* text, std::size_t room) {
  return BIO_snprintf(text, room, "system error %d", number) < 0 ? ERANGE : 0;
}

void* __memcpy_chk(void* to, const void* from, std::size_t bytes, std::size_t room) noexcept {
  check_room(bytes, room);
  return std::memcpy(to, from, bytes);
}

void* __memset_chk(void* to, int value, std::size_t bytes, std::size_t room) noexcept {
  check_room(bytes, room);
  return std::memset(to, value, bytes);
}

int __sprintf_chk(char* text, int /*level*/, std::size_t room, const char* format, ...) noexcept {
  va_list arguments;
  va_start(arguments, format);
  const int length = BIO_vsnprintf(text, room, format, arguments);
  va_end(arguments);
  check_room(static_cast<std::size_t>(length), room - 1);
  return length;
}
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name,readability-identifier-naming)
