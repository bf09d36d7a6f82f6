// The POSIX locks and thread keys that OpenSSL uses. Each CPU has one thread, so the locks spin.
#include "unikernel/runtime/threads.hpp"

#include <pthread.h>

#include <atomic>
#include <cerrno>

#include "unikernel/sys/spin_lock.hpp"

namespace {

using ternmq::Spinner;
using ternmq::unikernel::this_thread;

// A lock's first word holds its number of readers, or this value while a writer has it.
constexpr int written = -1;

std::atomic_ref<int> word_of(void* object) { return std::atomic_ref(*static_cast<int*>(object)); }

std::atomic<pthread_key_t> keys_made = 0;

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name,readability-identifier-naming): not our names.
extern "C" {

int pthread_rwlock_init(pthread_rwlock_t* lock, const pthread_rwlockattr_t* /*attributes*/) noexcept {
  word_of(lock) = 0;
  return 0;
}

int pthread_rwlock_destroy(pthread_rwlock_t* /*lock*/) noexcept { return 0; }

int pthread_rwlock_rdlock(pthread_rwlock_t* lock) noexcept {
  for (Spinner spinner;; spinner.spin()) {
    int readers = word_of(lock).load(std::memory_order_relaxed);
    if (readers != written && word_of(lock).compare_exchange_weak(readers, readers + 1, std::memory_order_acquire)) {
      return 0;
    }
  }
}

int pthread_rwlock_wrlock(pthread_rwlock_t* lock) noexcept {
  for (Spinner spinner;; spinner.spin()) {
    int readers = word_of(lock).load(std::memory_order_relaxed);
    if (readers == 0 && word_of(lock).compare_exchange_weak(readers, written, std::memory_order_acquire)) {
      return 0;
    }
  }
}

int pthread_rwlock_unlock(pthread_rwlock_t* lock) noexcept {
  if (word_of(lock).load(std::memory_order_relaxed) == written) {
    word_of(lock).store(0, std::memory_order_release);
  } else {
    word_of(lock).fetch_sub(1, std::memory_order_release);
  }
  return 0;
}

int pthread_mutex_init(pthread_mutex_t* mutex, const pthread_mutexattr_t* /*attributes*/) noexcept {
  word_of(mutex) = 0;
  return 0;
}

int pthread_mutex_destroy(pthread_mutex_t* /*mutex*/) noexcept { return 0; }

int pthread_mutex_trylock(pthread_mutex_t* mutex) noexcept {
  return word_of(mutex).exchange(written, std::memory_order_acquire) == 0 ? 0 : EBUSY;
}

int pthread_mutex_lock(pthread_mutex_t* mutex) noexcept {
  for (Spinner spinner; pthread_mutex_trylock(mutex) != 0;) {
    spinner.spin();
  }
  return 0;
}

int pthread_mutex_unlock(pthread_mutex_t* mutex) noexcept {
  word_of(mutex).store(0, std::memory_order_release);
  return 0;
}

// A wait may end without a signal, and its caller checks the condition again. So a condition variable needs no state.
int pthread_cond_init(pthread_cond_t* /*condition*/, const pthread_condattr_t* /*attributes*/) noexcept { return 0; }
int pthread_cond_destroy(pthread_cond_t* /*condition*/) noexcept { return 0; }
int pthread_cond_signal(pthread_cond_t* /*condition*/) noexcept { return 0; }
int pthread_cond_broadcast(pthread_cond_t* /*condition*/) noexcept { return 0; }

int pthread_cond_wait(pthread_cond_t* /*condition*/, pthread_mutex_t* mutex) {
  pthread_mutex_unlock(mutex);
  Spinner().spin();
  return pthread_mutex_lock(mutex);
}

int pthread_cond_timedwait(pthread_cond_t* condition, pthread_mutex_t* mutex, const timespec* /*deadline*/) {
  return pthread_cond_wait(condition, mutex);
}

int pthread_once(pthread_once_t* once, void (*function)()) {
  constexpr int running = 1;
  constexpr int done = 2;
  int state = word_of(once).load(std::memory_order_acquire);
  if (state == PTHREAD_ONCE_INIT && word_of(once).compare_exchange_strong(state, running)) {
    function();
    word_of(once) = done;
  }
  for (Spinner spinner; word_of(once).load(std::memory_order_acquire) != done;) {
    spinner.spin();
  }
  return 0;
}

// No thread ever ends, so the destructor is never called.
int pthread_key_create(pthread_key_t* key, void (* /*destructor*/)(void*)) noexcept {
  *key = keys_made++;
  return *key < this_thread().values_by_key.size() ? 0 : EAGAIN;
}

int pthread_key_delete(pthread_key_t /*key*/) noexcept { return 0; }
void* pthread_getspecific(pthread_key_t key) noexcept { return this_thread().values_by_key[key]; }

int pthread_setspecific(pthread_key_t key, const void* value) noexcept {
  this_thread().values_by_key[key] = const_cast<void*>(value);
  return 0;
}

pthread_t pthread_self() noexcept { return ternmq::processor::address_of(&this_thread()); }
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name,readability-identifier-naming)
