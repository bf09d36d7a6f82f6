// Sealing a TLS record and opening it again. The arguments are the suite, the size of its content, and the number of
// connections that take turns.
#include <benchmark/benchmark.h>

#include <vector>

#include "tls/channel/record_layer.hpp"

namespace ternmq::tls {
namespace {

void seal_and_open(benchmark::State& state) {
  const auto suite = static_cast<Suite>(state.range(0));
  const std::vector<std::uint8_t> secret(secret_size(suite), 1);
  const std::vector<std::uint8_t> content(state.range(1));
  Aead aead;
  BlockPool pool;
  std::vector<std::unique_ptr<RecordLayer>> fleet(state.range(2));
  for (auto& looped : fleet) {  // With one secret for both directions, each opens what it seals.
    looped = RecordLayer::create(aead, {.suite = suite, .receive_secret = secret, .send_secret = secret});
  }
  std::size_t turn = 0;
  for ([[maybe_unused]] const auto iteration : state) {
    RecordLayer* const looped = fleet[turn].get();
    turn = turn + 1 == fleet.size() ? 0 : turn + 1;
    Buffer wire(&pool);
    Buffer plaintext(&pool);
    Buffer reply;
    if (looped == nullptr || !looped->seal(aead, content, wire) ||
        looped->open(aead, wire.bytes(), plaintext, reply).status != TlsProgress::Status::open) {
      state.SkipWithError("a record did not survive");
      break;
    }
  }
  state.SetBytesProcessed(state.iterations() * state.range(1));
}

BENCHMARK(seal_and_open)
    ->ArgNames({"suite", "bytes", "connections"})
    ->ArgsProduct({{0, 1, 2}, {90, 1024, 16'384}, {1}})
    ->ArgsProduct({{0}, {90}, {1000, 100'000}});

}  // namespace
}  // namespace ternmq::tls
