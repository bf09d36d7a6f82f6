// The worker's assertion handler, and no-op mutexes for SQLite, since the worker has one thread.
#include "base/assert.hpp"
#include "unikernel/sys/kernel.hpp"

void ternmq::assertion_failed(const char* condition, const char* /*file*/, int /*line*/) {
  unikernel::kernel::fail(condition);
}

// NOLINTBEGIN(readability-identifier-naming): not our names.
extern "C" {

long succeed() { return 0; }

// The assembler names keep these apart from their declarations.
#define TERNMQ_SUCCEEDS(name) [[gnu::alias("succeed")]] long idle_##name() asm(#name);

// clang-format off
TERNMQ_SUCCEEDS(pthread_mutex_destroy) TERNMQ_SUCCEEDS(pthread_mutex_init) TERNMQ_SUCCEEDS(pthread_mutex_lock)
TERNMQ_SUCCEEDS(pthread_mutex_trylock) TERNMQ_SUCCEEDS(pthread_mutex_unlock) TERNMQ_SUCCEEDS(pthread_mutexattr_destroy)
TERNMQ_SUCCEEDS(pthread_mutexattr_init) TERNMQ_SUCCEEDS(pthread_mutexattr_settype)
// clang-format on
}
// NOLINTEND(readability-identifier-naming)
