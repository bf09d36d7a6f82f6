// The program's one heap, which stands behind malloc and operator new.
#pragma once
#include "unikernel/sys/heap.hpp"

namespace ternmq::unikernel {

Heap& heap();
// The bytes in use from malloc, but not from operator new. Nearly all are OpenSSL's, for handshakes.
std::size_t library_bytes();

}  // namespace ternmq::unikernel
