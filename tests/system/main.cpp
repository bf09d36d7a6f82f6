// ternmq-simulate: runs the whole system under each of a range of seeds.
#include <malloc.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <ctime>

#include "base/text.hpp"
#include "system/scenario.hpp"

// Null without a sanitizer.
extern "C" [[gnu::weak]] void __sanitizer_set_death_callback(void (*)());  // NOLINT(readability-identifier-naming)

namespace ternmq::simulation {
namespace {

// With fewer seeds, some coverage points may not be reached.
constexpr std::uint64_t seeds_for_tallies = 300;
constexpr std::uint64_t seeds_replayed = 10;
constexpr unsigned seconds_per_seed_max = 300;

struct Options {
  std::uint64_t first = 1;
  std::uint64_t last = seeds_for_tallies;
  bool traces = false;
  bool keeps_going = false;
};

std::optional<Options> read_options(std::span<char*> arguments) {
  Options options;
  if (const char* const count = secure_getenv("TERNMQ_TEST_SEEDS")) {
    options.last = parse_number<std::uint64_t>(count).value_or(0);
  }
  for (auto next = arguments.begin(); next != arguments.end();) {
    if (const std::string_view word = *next++; word == "--trace") {
      options.traces = true;
    } else if (word == "--keep-going") {
      options.keeps_going = true;
    } else if (word == "--seeds" && next != arguments.end()) {
      const std::string_view range = *next++;
      const std::size_t dots = range.find("..");
      options.first = parse_number<std::uint64_t>(range.substr(0, dots)).value_or(0);
      options.last =
          parse_number<std::uint64_t>(range.substr(dots == std::string_view::npos ? 0 : dots + 2)).value_or(0);
    } else {
      return std::nullopt;
    }
  }
  return options.first != 0 && options.first <= options.last ? std::optional(options) : std::nullopt;
}

std::string describe_failure(std::uint64_t seed, std::string_view why) {
  return fmt::format("seed {0} failed: {1}\n  replay: {2} --seeds {0} --trace\n", seed, why, program_invocation_name);
}

// Formatted in advance, since a signal handler must not allocate.
std::string crash_message;

void print_crash_message() { std::ignore = ::write(STDOUT_FILENO, crash_message.data(), crash_message.size()); }

void name_the_seed_on_death() {
  const auto on_signal = [](int number) {
    print_crash_message();
    std::signal(number, SIG_DFL);
    std::raise(number);
  };
  std::signal(SIGABRT, on_signal);
  std::signal(SIGALRM, on_signal);
  if (__sanitizer_set_death_callback != nullptr) {
    __sanitizer_set_death_callback(print_crash_message);
  } else {
    std::signal(SIGSEGV, on_signal);
  }
}

EventLog run_seed(std::uint64_t seed, bool traces) {
  crash_message = describe_failure(seed, "it crashed or hung");
  alarm(seconds_per_seed_max);
  EventLog event_log(traces);
  {
    World world(seed, event_log);
    run_fault_phase(world);
    run_quiet_phase(world);
  }
  return event_log;
}

// A few seeds run again at the end, so that nothing of the host or of earlier runs can have played a part.
bool replays(const Options& options, const std::vector<std::uint64_t>& digests) {
  for (std::uint64_t index = 0; index < digests.size(); ++index) {
    if (run_seed(options.first + index, false).digest != digests[index]) {
      fmt::print("{}", describe_failure(options.first + index, "a second run went differently"));
      return false;
    }
  }
  return true;
}

bool covers_all(const Tallies& tallies) {
  for (std::size_t index = 0; index < tallies.size(); ++index) {
    fmt::print("{:10} {}{}\n", tallies[index], coverage_point_names[index],
               tallies[index] == 0 ? ": NEVER OCCURRED" : "");
  }
  return std::ranges::count(tallies, 0U) == 0;
}

bool run_all(const Options& options) {
  Tallies tallies{};
  std::vector<std::uint64_t> first_digests;
  std::uint64_t digest = 0;
  std::uint64_t failures = 0;
  for (std::uint64_t seed = options.first; seed <= options.last; ++seed) {
    const EventLog run = run_seed(seed, options.traces);
    if (run.has_failed()) {
      fmt::print("{}", describe_failure(seed, run.failure));
      ++failures;
      if (!options.keeps_going) {
        return false;
      }
    }
    std::ranges::transform(tallies, run.tallies, tallies.begin(), std::plus{});
    digest = digest * 31 + run.digest;
    if (first_digests.size() < seeds_replayed) {
      first_digests.push_back(run.digest);
    }
  }
  const std::uint64_t count = options.last - options.first + 1;
  const double cpu_ms = 1000.0 * static_cast<double>(std::clock()) / CLOCKS_PER_SEC;
  const bool is_sound = (count < seeds_for_tallies || covers_all(tallies)) && replays(options, first_digests);
  fmt::print("{} of {} seeds passed, with {:.1f} ms of CPU each; digest {:016x}\n", count - failures, count,
             cpu_ms / static_cast<double>(count), digest);
  return is_sound && failures == 0;
}

}  // namespace
}  // namespace ternmq::simulation

int main(int count, char** arguments) try {
  using namespace ternmq::simulation;
  const std::optional<Options> options = read_options(std::span(arguments, count).subspan(1));
  if (!options) {
    std::fputs("usage: ternmq-simulate [--seeds FIRST[..LAST]] [--trace] [--keep-going]\n", stderr);
    return 2;
  }
  // Each start takes megabytes, and faulting them in anew would cost more than the run.
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 256 << 20);
  mallopt(M_ARENA_MAX, 1);
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  name_the_seed_on_death();
  const bool passed = run_all(*options);
  crash_message.clear();
  return passed ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  std::abort();
}
