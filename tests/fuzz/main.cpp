// libFuzzer's entry points. TERNMQ_FUZZ_TARGET names the target; without it, the program lists them all.
#include <fmt/core.h>

#include "fuzz/target.hpp"

namespace ternmq::fuzz {
namespace {

Target chosen;  // NOLINT(cppcoreguidelines-avoid-non-const-global-variables): libFuzzer passes no context.

std::vector<Target> all_targets() {
  std::vector<Target> all;
  for (const auto list :
       {access_targets, broker_targets, config_targets, network_targets, storage_targets, time_targets, tls_targets}) {
    std::ranges::copy(list(), std::back_inserter(all));
  }
  return all;
}

void choose() {
  const std::vector<Target> all = all_targets();
  const char* const name = secure_getenv("TERNMQ_FUZZ_TARGET");
  const auto found = std::ranges::find(all, name != nullptr ? name : "", &Target::name);
  if (found == all.end()) {
    for (const Target& target : all) {
      fmt::print("{}\n", target.name);
    }
    std::exit(name == nullptr ? 0 : 2);  // NOLINT(concurrency-mt-unsafe): there is one thread.
  }
  chosen = *found;
  if (const char* const corpus = secure_getenv("TERNMQ_FUZZ_CORPUS")) {
    for (int number = 0; const std::string& seed : chosen.seeds()) {
      std::ofstream(fmt::format("{}/seed-{}", corpus, number++), std::ios::binary) << seed;
    }
  }
}

}  // namespace
}  // namespace ternmq::fuzz

// NOLINTBEGIN(readability-identifier-naming)
extern "C" int LLVMFuzzerInitialize(int* /*count*/, char*** /*arguments*/) {
  ternmq::fuzz::choose();
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* bytes, std::size_t size) {
  ternmq::fuzz::chosen.run(ternmq::to_text({bytes, size}));
  return 0;
}
// NOLINTEND(readability-identifier-naming)
