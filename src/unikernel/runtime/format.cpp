// The part of fmt that the core's archives expect from its shared library.
#include "unikernel/sys/kernel.hpp"

#undef FMT_SHARED
#define FMT_HEADER_ONLY
#define FMT_STATIC_THOUSANDS_SEPARATOR ','  // There are no locales.
#define FMT_THROW(error) ::ternmq::unikernel::kernel::fail("invalid format string: " #error)
#include <fmt/format.h>

namespace ternmq::unikernel {

// Taking its address makes the compiler emit the inline function, under the name that the archives ask for.
extern std::string (*const emitted_format)(fmt::string_view, fmt::format_args);
std::string (*const emitted_format)(fmt::string_view, fmt::format_args) = fmt::vformat;

}  // namespace ternmq::unikernel
