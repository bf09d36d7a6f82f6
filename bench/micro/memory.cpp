// The unikernel's memory functions, beside the C library's.
#include <benchmark/benchmark.h>

#include <cstring>
#include <vector>

#include "unikernel/sys/renamed_memory_functions.hpp"

namespace {

// Through a pointer, so that the compiler cannot put its own code in the call's place.
template <typename Function, typename Call>
void run(benchmark::State& state, Function* function, Call call) {
  const auto size = static_cast<std::size_t>(state.range(0));
  std::vector<char> from(size + 64);
  std::vector<char> to(size + 64);
  benchmark::DoNotOptimize(function);
  std::size_t offset = 0;
  for ([[maybe_unused]] auto round : state) {
    offset = (offset + 7) % 64;
    benchmark::DoNotOptimize(call(function, &to[offset], &from[63 - offset], size));
  }
}

void copy(benchmark::State& state, void* (*function)(void*, const void*, std::size_t)) {
  run(state, function, [](auto* it, char* to, char* from, std::size_t size) { return it(to, from, size); });
}

void fill(benchmark::State& state, void* (*function)(void*, int, std::size_t)) {
  run(state, function, [](auto* it, char* to, char* /*from*/, std::size_t size) { return it(to, 1, size); });
}

void sizes(benchmark::internal::Benchmark* benchmark) { benchmark->Arg(21)->Arg(85)->Arg(300)->Arg(1448)->Arg(16'384); }

BENCHMARK_CAPTURE(copy, unikernel, unikernel_memcpy)->Apply(sizes);
BENCHMARK_CAPTURE(copy, libc, std::memcpy)->Apply(sizes);
BENCHMARK_CAPTURE(fill, unikernel, unikernel_memset)->Apply(sizes);
BENCHMARK_CAPTURE(fill, libc, std::memset)->Apply(sizes);

}  // namespace
