// Gathers the seeds of OpenSSL's generators, which ask for them through getentropy.
#pragma once
#include <string>

#include "unikernel/bus/hardware.hpp"
#include "unikernel/sys/kernel.hpp"

namespace ternmq::unikernel {

// Tries virtio-rng, the CPU's generator and timing jitter. Returns the names of those that work: empty if none does.
[[nodiscard]] std::string start_entropy(const Hardware& hardware);

inline constexpr std::string_view no_entropy_text =
    "there is no source of entropy; add a virtio-rng device, or choose a CPU model with RDRAND or RNDR";

[[nodiscard]] std::uint64_t draw_stack_canary();
// Replaces the kernel's stack canary with one from those sources. No function that is already running on this thread
// may return afterwards.
[[gnu::always_inline]] inline void renew_stack_canary() {
  if (processor::has_canary_for_each_thread || kernel::this_cpu() == 0) {
    processor::stack_canary() = draw_stack_canary();
  }
}

}  // namespace ternmq::unikernel
