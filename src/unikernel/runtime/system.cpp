// The parts of the broker's runtime that format text: assertions, and two glibc functions for OpenSSL.
#include <fmt/core.h>
#include <openssl/bio.h>

#include <cerrno>
#include <cstdarg>

#include "base/assert.hpp"
#include "unikernel/sys/kernel.hpp"

namespace kernel = ternmq::unikernel::kernel;

void ternmq::assertion_failed(const char* condition, const char* file, int line) {
  std::array<char, 512> text{};
  const std::string_view path = file;
  const auto end = fmt::format_to_n(text.data(), text.size(), "ternmq has a bug: {}:{}: {} does not hold",
                                    path.substr(path.rfind('/') + 1), line, condition);
  kernel::fail({text.data(), end.out});
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name,readability-identifier-naming): not our names.
extern "C" {

int __xpg_strerror_r(int number, char* text, std::size_t room) {
  return BIO_snprintf(text, room, "system error %d", number) < 0 ? ERANGE : 0;
}

int __sprintf_chk(char* text, int /*level*/, std::size_t room, const char* format, ...) noexcept {
  va_list arguments;
  va_start(arguments, format);
  const int length = BIO_vsnprintf(text, room, format, arguments);
  va_end(arguments);
  TERNMQ_ASSERT(static_cast<std::size_t>(length) < room);
  return length;
}

// The JSON library writes its escapes with one of these two, depending on _FORTIFY_SOURCE. Unlike glibc's, they return
// -1 if the text does not fit. The assembler name keeps the first apart from the inline function in glibc's header.
int plain_snprintf(char* text, std::size_t size, const char* format, ...) noexcept asm("snprintf");
int plain_snprintf(char* text, std::size_t size, const char* format, ...) noexcept {
  va_list arguments;
  va_start(arguments, format);
  const int length = BIO_vsnprintf(text, size, format, arguments);
  va_end(arguments);
  return length;
}

int __snprintf_chk(char* text, std::size_t size, int /*level*/, std::size_t room, const char* format, ...) noexcept {
  TERNMQ_ASSERT(size <= room);
  va_list arguments;
  va_start(arguments, format);
  const int length = BIO_vsnprintf(text, size, format, arguments);
  va_end(arguments);
  return length;
}
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name,readability-identifier-naming)
