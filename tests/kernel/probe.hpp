// What the two programs of the kernel's test image share. The image's command line names the trial to run.
#pragma once
#include <atomic>
#include <cstdint>
#include <string_view>

#include "unikernel/sys/kernel.hpp"

namespace ternmq::probe {

namespace kernel = unikernel::kernel;

struct Window {
  std::atomic<std::uint64_t> worker_rounds;
  std::atomic<std::uintptr_t> brokers_secret;
};

inline Window& window() { return *processor::at_address<Window>(kernel::start().window.address); }

inline bool is_trial(std::string_view name) {
  return std::string_view(kernel::start().command_line.data()).ends_with(name);
}

using kernel::sleep_forever;

// Spins with the pattern in a general and in a vector register, and says whether both still hold it.
inline bool registers_survive(std::uint64_t pattern) {
  std::uint64_t general = pattern;
  std::uint64_t vector = 0;
  std::uint64_t rounds = 20'000;
#ifdef __aarch64__
  asm volatile("dup v27.2d, %1; 1: subs %2, %2, #1; b.ne 1b; mov %0, v27.d[1]"
               : "=r"(vector), "+r"(general), "+r"(rounds)
               :
               : "v27", "cc");
#else
  if (__builtin_cpu_supports("avx2")) {  // NOLINT(bugprone-branch-clone): it does not compare assembly.
    asm volatile(
        "vmovq %1, %%xmm7; vpbroadcastq %%xmm7, %%ymm7; 1: dec %2; jnz 1b;"
        "vextracti128 $1, %%ymm7, %%xmm7; vmovq %%xmm7, %0; vzeroupper"
        : "=r"(vector), "+r"(general), "+r"(rounds)
        :
        : "xmm7");
  } else {
    asm volatile("movq %1, %%xmm7; 1: dec %2; jnz 1b; movq %%xmm7, %0"
                 : "=r"(vector), "+r"(general), "+r"(rounds)
                 :
                 : "xmm7");
  }
#endif
  return general == pattern && vector == pattern;
}

}  // namespace ternmq::probe
