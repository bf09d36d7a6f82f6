// Sealing a TLS record and opening it again. The arguments are the suite and the size of its content.
#include <benchmark/benchmark.h>

#include <vector>

#include "tls/record_layer.hpp"

namespace ternmq::tls {
namespace {

void seal_and_open(benchmark::State& state) {
  const auto suite = static_cast<Suite>(state.range(0));
  const std::vector<std::uint8_t> secret(secret_size(suite), 1);
  const std::vector<std::uint8_t> content(state.range(1));
  Aead aead;
  BlockPool pool;
  RecordLayer looped;  // With one secret for both directions, it opens what it seals.
  bool works = looped.start(aead, {.suite = suite, .receive_secret = secret, .send_secret = secret});
  for ([[maybe_unused]] const auto iteration : state) {
    Buffer wire(&pool);
    Buffer plaintext(&pool);
    Buffer reply;
    works = works && looped.seal(aead, content, wire) &&
            looped.open(aead, wire.bytes(), plaintext, reply).status == TlsProgress::Status::open;
  }
  if (!works) {
    state.SkipWithError("a record did not survive");
  }
  state.SetBytesProcessed(state.iterations() * state.range(1));
}

BENCHMARK(seal_and_open)->ArgNames({"suite", "bytes"})->ArgsProduct({{0, 1, 2}, {64, 1024, 16'384}});

}  // namespace
}  // namespace ternmq::tls
