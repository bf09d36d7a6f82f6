// The program's one heap, which stands behind malloc and operator new.
#pragma once
#include "unikernel/sys/heap.hpp"

namespace ternmq::metal {

Heap& heap();
// What came from malloc. Nearly all of it is OpenSSL's, for handshakes.
std::size_t library_bytes();

}  // namespace ternmq::metal
