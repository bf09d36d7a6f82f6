// How much memory the daemon may have, and how much it has allocated. Linking this replaces operator new.
#pragma once
#include <cstddef>

namespace ternmq::host {

// Three quarters of the RAM or of the cgroup's limit. The rest is for sockets, stacks, code and the storage worker.
[[nodiscard]] std::size_t memory_for_broker();

// Before any other call of OpenSSL.
void count_openssl_memory();
// This thread then reports in steps of 64 KiB, and shares no cache line in between.
void count_in_batches();
[[nodiscard]] std::size_t allocated_bytes();

// After a large fall. The C library keeps freed memory that lies between blocks in use, unless it is asked.
void return_freed_memory();

}  // namespace ternmq::host
