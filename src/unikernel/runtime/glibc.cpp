// The clocks, and the other small parts of glibc that the libraries expect and musl cannot provide.
#include <sys/auxv.h>
#include <sys/time.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <ctime>

#include "unikernel/runtime/threads.hpp"
#include "unikernel/sys/kernel.hpp"

namespace kernel = ternmq::unikernel::kernel;
using namespace std::chrono_literals;
using ternmq::unikernel::this_thread;

namespace {

void check_room(std::size_t bytes, std::size_t room) {
  if (bytes > room) {
    kernel::fail("a library was about to overrun a buffer");
  }
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name,readability-identifier-naming): not our names.
extern "C" {

int* __errno_location() noexcept { return &this_thread().error_number; }
int* ___errno_location() noexcept { return &this_thread().error_number; }  // musl's own name for it.

char __libc_single_threaded = 0;

int clock_gettime(clockid_t clock, timespec* out) noexcept {
  const ternmq::RunTime now = kernel::run_time();
  const ternmq::Duration since = clock == CLOCK_REALTIME ? kernel::since_epoch(now) : now.time_since_epoch();
  *out = {since / 1s, (since % 1s).count()};
  return 0;
}

int gettimeofday(timeval* out, void* /*zone*/) noexcept {
  const ternmq::Duration since = kernel::since_epoch(kernel::run_time());
  *out = {since / 1s, since % 1s / 1us};
  return 0;
}

time_t time(time_t* out) noexcept {
  const time_t seconds = kernel::since_epoch(kernel::run_time()) / 1s;
  if (out != nullptr) {
    *out = seconds;
  }
  return seconds;
}

pid_t getpid() noexcept { return 1; }

// OpenSSL and the compiler's atomics learn from this what an aarch64 CPU can do.
unsigned long getauxval(unsigned long kind) noexcept {
  const std::uint64_t bits = kernel::platform().machine.capabilities;
  if (kind == AT_HWCAP2) {
    return bits >> 32;
  }
  return kind == AT_HWCAP ? bits & UINT32_MAX : 0;
}
unsigned long __getauxval(unsigned long kind) noexcept { return getauxval(kind); }

void* __memcpy_chk(void* to, const void* from, std::size_t bytes, std::size_t room) noexcept {
  check_room(bytes, room);
  return std::memcpy(to, from, bytes);
}

void* __memmove_chk(void* to, const void* from, std::size_t bytes, std::size_t room) noexcept {
  check_room(bytes, room);
  return std::memmove(to, from, bytes);
}

void* __memset_chk(void* to, int value, std::size_t bytes, std::size_t room) noexcept {
  check_room(bytes, room);
  return std::memset(to, value, bytes);
}

void __explicit_bzero_chk(void* to, std::size_t bytes, std::size_t room) noexcept {
  check_room(bytes, room);
  std::memset(to, 0, bytes);
  asm volatile("" : : "r"(to) : "memory");  // Keeps the stores.
}

// From glibc 2.38 on, programs call these in place of strtol and its kin. musl has only the older names.
#define TERNMQ_C23_NUMBER_PARSER(Number, name)                                               \
  Number musl_##name(const char* text, char** end, int base) noexcept asm(#name);            \
  Number c23_##name(const char* text, char** end, int base) noexcept asm("__isoc23_" #name); \
  Number c23_##name(const char* text, char** end, int base) noexcept { return musl_##name(text, end, base); }

TERNMQ_C23_NUMBER_PARSER(long, strtol)
TERNMQ_C23_NUMBER_PARSER(long long, strtoll)
TERNMQ_C23_NUMBER_PARSER(unsigned long long, strtoull)
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name,readability-identifier-naming)
