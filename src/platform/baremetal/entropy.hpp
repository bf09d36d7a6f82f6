// Gathers the seeds of OpenSSL's generators, which ask for them through getentropy.
#pragma once
#include <span>
#include <string>

#include "platform/baremetal/pci.hpp"
#include "platform/baremetal/processor.hpp"

namespace ternmq::metal {

// Tries virtio-rng, the CPU's generator and timing jitter. Returns the names of those that work: empty if none does.
[[nodiscard]] std::string start_entropy(std::span<const PciFunction> virtio_functions);

[[nodiscard]] std::uint64_t draw_stack_canary();
// Replaces the nucleus's canary with one from those sources. No frame of this thread that exists may return afterwards.
[[gnu::always_inline]] inline void renew_stack_canary() {
  processor::thread_header()->stack_canary = draw_stack_canary();
}

}  // namespace ternmq::metal
