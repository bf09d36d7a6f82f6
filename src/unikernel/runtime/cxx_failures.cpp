// What libstdc++ would throw is a bug here, and stops the machine.
#include <memory>

#include "unikernel/sys/kernel.hpp"

using ternmq::unikernel::kernel::fail;

// NOLINTBEGIN(bugprone-std-namespace-modification): the library leaves these to its runtime.
// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name): not our names.
namespace std {

void __throw_bad_alloc() { fail("out of memory"); }
void __throw_bad_array_new_length() { fail("an array was too long"); }
void __throw_bad_function_call() { fail("an empty function was called"); }
void __throw_length_error(const char* what) { fail(what); }
void __throw_logic_error(const char* what) { fail(what); }
void __throw_out_of_range(const char* what) { fail(what); }
void __throw_out_of_range_fmt(const char* what, ...) { fail(what); }
void __throw_system_error(int /*number*/) { fail("a lock was misused"); }
void terminate() noexcept { fail("a library called std::terminate"); }

// Only code built with RTTI calls this.
bool _Sp_make_shared_tag::_S_eq(const type_info& /*type*/) noexcept { return false; }

}  // namespace std

extern "C" {

void* __dso_handle = nullptr;
std::uint64_t __stack_chk_guard = 0;

// A program never ends, so nothing is run at its end.
int __cxa_atexit(void (* /*function*/)(void*), void* /*argument*/, void* /*module*/) { return 0; }
int atexit(void (* /*function*/)()) noexcept { return 0; }

// The JSON parser makes an exception object for a syntax error even where it throws none. Nobody reads its text.
void make_runtime_error() asm("_ZNSt13runtime_errorC1EPKc");
void make_runtime_error() {}
[[gnu::alias("_ZNSt13runtime_errorC1EPKc")]] void end_runtime_error() asm("_ZNSt13runtime_errorD1Ev");
[[gnu::alias("_ZNSt13runtime_errorC1EPKc")]] void end_exception() asm("_ZNSt9exceptionD2Ev");
std::array<void*, 5> exception_table asm("_ZTVSt9exception");  // Only unoptimised builds refer to it.
const char* text_of_runtime_error() asm("_ZNKSt13runtime_error4whatEv");
const char* text_of_runtime_error() { return ""; }

void __cxa_pure_virtual() { fail("a pure virtual function was called"); }
void __stack_chk_fail() { fail("a stack frame was overwritten"); }
void abort() noexcept { fail("a library called abort"); }
}
// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
// NOLINTEND(bugprone-std-namespace-modification)
