// The program's one heap, which stands behind malloc and operator new.
#pragma once
#include "platform/baremetal/heap.hpp"

namespace ternmq::metal {

Heap& heap();

}  // namespace ternmq::metal
