// The unikernel's memory functions under other names, so that a host program can compare them with its C library's.
#pragma once
#include <cstddef>

extern "C" {
void* unikernel_memcpy(void* to, const void* from, std::size_t size);
void* unikernel_memmove(void* to, const void* from, std::size_t size);
void* unikernel_memset(void* to, int value, std::size_t size);
int unikernel_memcmp(const void* left, const void* right, std::size_t size);
}
