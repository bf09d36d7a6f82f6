// How much memory the daemon may have, and how much it has allocated. Linking this replaces operator new.
#pragma once
#include <cstddef>

#include "base/pinned.hpp"
#include "daemon/os/spare_blocks.hpp"

namespace ternmq::host {

// Three quarters of the RAM or of the cgroup's limit. The rest is for sockets, stacks, code and the storage worker.
[[nodiscard]] std::size_t memory_for_broker();

// Before any other call of OpenSSL.
void count_openssl_memory();
// This thread then updates the shared counter only every 64 KiB, to avoid contention on its cache line.
void count_in_batches();
[[nodiscard]] std::size_t allocated_bytes();

// While it lives, this thread reuses the small blocks that OpenSSL frees. They count as allocated.
class OpensslSpares : Pinned {
 public:
  OpensslSpares();
  ~OpensslSpares();

 private:
  SpareBlocks blocks_;
};

// Calls malloc_trim if use has fallen well below its peak. Otherwise glibc keeps free memory between live blocks.
void return_freed_memory();

}  // namespace ternmq::host
