#include "unikernel/sys/sliced_job.hpp"

#include <openssl/types.h>

#include <array>

#include "base/hardening.hpp"
#include "unikernel/sys/heap.hpp"
#include "unikernel/sys/kernel.hpp"

extern "C" int FLAG_clear_internal_memory;  // NOLINT(readability-identifier-naming): it is libargon2's.

namespace ternmq::unikernel {
namespace {

constexpr Duration job_slice = std::chrono::microseconds{500};

struct alignas(64) SliceUnderWay {
  SlicedJob* job = nullptr;
  std::uint32_t steps = 0;
};
constinit std::array<SliceUnderWay, abi::cpus_max> slices_under_way;

// A step takes about a microsecond, so the clock is not read for each.
void count_step() {
  if (++slices_under_way[kernel::this_cpu()].steps % 32 == 0) {
    SlicedJob::checkpoint();
  }
}

[[gnu::constructor]] void add_checkpoints() {
  Heap::between_pieces = SlicedJob::checkpoint;
  // Argon2 would clear all its memory in one go. The heap does so anyway.
  FLAG_clear_internal_memory = is_hardened ? 0 : 1;
}

}  // namespace

void SlicedJob::start(const std::function<void()>& job) {
  job_ = job;
  fiber_.emplace().add([this] {
    job_();
    job_ = nullptr;
    fiber_->yield();  // Never resumed.
  });
}

void SlicedJob::run_slice() {
  SlicedJob*& under_way = slices_under_way[kernel::this_cpu()].job;
  const RunTime now = kernel::run_time();
  slice_ends_at_ = now + job_slice;
  under_way = this;
  fiber_->run_ready(now);
  under_way = nullptr;
  if (!is_running()) {
    fiber_.reset();  // The heap clears its stack.
  }
}

void SlicedJob::checkpoint() {
  SlicedJob* const job = slices_under_way[kernel::this_cpu()].job;
  if (job != nullptr && kernel::run_time() >= job->slice_ends_at_) {
    job->fiber_->yield();
  }
}

}  // namespace ternmq::unikernel

// The linker's --wrap prescribes these names. PBKDF2 calls the first in each round, and Argon2 the second for each
// block. NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" {

int __real_HMAC_Final(HMAC_CTX* context, unsigned char* digest, unsigned* size);
std::uint32_t __real_index_alpha(const void* instance, const void* position, std::uint32_t random, int is_same_lane);

[[gnu::used]] int __wrap_HMAC_Final(HMAC_CTX* context, unsigned char* digest, unsigned* size) {
  ternmq::unikernel::count_step();
  return __real_HMAC_Final(context, digest, size);
}

[[gnu::used]] std::uint32_t __wrap_index_alpha(const void* instance, const void* position, std::uint32_t random,
                                               int is_same_lane) {
  ternmq::unikernel::count_step();
  return __real_index_alpha(instance, position, random, is_same_lane);
}
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)
