// Gathers the seeds of OpenSSL's generators, which ask for them through getentropy.
#pragma once
#include <span>
#include <string>

#include "platform/baremetal/pci.hpp"

namespace ternmq::metal {

// Tries virtio-rng, the CPU's generator and timing jitter. Returns the names of those that work: empty if none does.
[[nodiscard]] std::string start_entropy(std::span<const PciFunction> virtio_functions);

}  // namespace ternmq::metal
