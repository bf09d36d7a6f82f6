// Stands in the broker's place, and tries the kernel's services and protections.
#include <array>
#include <charconv>
#include <utility>

#include "kernel/probe.hpp"

namespace ternmq::probe {
namespace {

using namespace std::chrono_literals;
using processor::address_of;
using processor::at_address;

void report(std::string_view name, std::uint64_t value) {
  std::array<char, 64> line{};
  char* const digits = line.begin() + name.copy(line.begin(), line.size());
  kernel::write_line({line.begin(), std::to_chars(digits, line.end(), value).ptr});
}

void sleep_while(const std::atomic<std::uint32_t>& count, std::uint32_t value) {
  while (count == value) {
    kernel::sleep_until(never);
  }
}

void start_worker() {
  const std::uint32_t starts = kernel::platform().worker_starts;
  kernel::call(abi::Call::start_worker, kernel::start().heap.address, 1 << 20);
  sleep_while(kernel::platform().worker_starts, starts);
}

// Twice, to see that it starts over after a fault.
void see_the_worker_stopped() {
  for (std::uint32_t faults = 0; faults < 2; ++faults) {
    start_worker();
    sleep_while(kernel::platform().worker_faults, faults);
  }
}

// It never yields, and counts a round only if its data is as it was loaded.
void restart_a_busy_worker() {
  for (std::uint64_t rounds = 0; rounds < 20; ++rounds) {
    start_worker();
    while (window().worker_rounds == rounds) {
      processor::relax();
    }
  }
  report("worker rounds: ", window().worker_rounds);
}

// Neither program yields, and each must see the other get on, many times.
void share_a_cpu() {
  start_worker();
  std::uint64_t seen = 0;
  for (int turns = 0; turns < 20;) {
    if (!registers_survive(0xAAAA'AAAA'0000'0000 + seen)) {
      kernel::fail("the broker's registers changed");
    }
    turns += std::exchange(seen, window().worker_rounds.load()) != seen ? 1 : 0;
  }
  report("worker rounds: ", seen);
}

std::atomic<std::uint32_t> baton = 0;
constexpr std::uint32_t laps = 500;

// The threads sleep with no deadline, so one lost wake ends the race for good.
void run_relay() {
  const std::uint32_t cpus = kernel::platform().cpu_count;
  for (std::uint32_t lap = 0; lap < laps; ++lap) {
    while (baton != lap * cpus + kernel::this_cpu()) {
      kernel::sleep_until(never);
    }
    ++baton;
    kernel::wake(abi::Program::broker, (kernel::this_cpu() + 1) % cpus);
  }
}

void pass_the_baton() {
  const auto runner = [](void* /*unused*/) {
    run_relay();
    sleep_forever();
  };
  for (std::uint32_t cpu = 1; cpu < kernel::platform().cpu_count; ++cpu) {
    kernel::start_thread<void>(cpu, runner, nullptr);
  }
  const RunTime began = kernel::run_time();
  run_relay();
  report("cpus: ", kernel::platform().cpu_count);
  report("ns per wake: ", (kernel::run_time() - began).count() / baton);
}

void keep_time() {
  for (const Duration nap : {Duration{1us}, Duration{1ms}, Duration{30ms}}) {
    const RunTime deadline = kernel::run_time() + nap;
    // The timer's rate is measured, so it may be a little quick.
    for (int sleeps = 0; kernel::run_time() < deadline; ++sleeps) {
      if (sleeps == 10) {
        kernel::fail("sleeps end far too early");
      }
      kernel::sleep_until(deadline);
    }
  }
  report("wall clock: ", kernel::since_epoch(kernel::run_time()) / 1s);
}

void use_all_memory() {
  const abi::Region heap = kernel::start().heap;
  for (std::uintptr_t page = heap.address; page < heap.address + heap.bytes; page += abi::page_bytes) {
    *at_address<volatile std::uintptr_t>(page) = page;
  }
  for (std::uintptr_t page = heap.address; page < heap.address + heap.bytes; page += abi::page_bytes) {
    if (*at_address<volatile std::uintptr_t>(page) != page) {
      kernel::fail("two pages of the heap are one");
    }
  }
  report("heap MiB: ", heap.bytes >> 20);
}

[[gnu::noinline]] int recurse(int depth) {
  const volatile int deeper = depth + 1;
  return deeper == 0 ? 0 : recurse(deeper) + deeper;
}

void poke(std::uintptr_t address) { *at_address<volatile std::uint8_t>(address) = 0xC3; }

// 0xC3 is x86-64's return instruction.
void poke_and_run(std::uintptr_t address) {
  poke(address);
  at_address<void()>(address)();
}

void show_the_worker_a_secret() {
  kernel::call(abi::Call::grant_ports, 0xCF8, 8);
  processor::read_port<std::uint32_t>(0xCFC);
  const std::uintptr_t place = kernel::start().heap.address + (16 << 20);
  std::string_view("secret").copy(at_address<char>(place), 6);
  window().brokers_secret = place;
  see_the_worker_stopped();
}

struct Trial {
  std::string_view name;
  void (*run)();
};

[[gnu::noinline]] void overrun_a_frame() {
  std::array<char, 16> room{};
  char* volatile const start = room.data();
  for (std::size_t at = 0; at < 48; ++at) {
    static_cast<volatile char*>(start)[at] = 'x';
  }
}

void tell_places() {
  report("code: ", reinterpret_cast<std::uintptr_t>(&report));
  report("heap: ", kernel::start().heap.address);
  report("stack: ", address_of(__builtin_frame_address(0)));
  report("device: ", kernel::call(abi::Call::map_device, 0xFD00'0000, abi::page_bytes));
}

[[gnu::noinline]] void tell_of_hijack() {
  kernel::write_line("the forged return worked, and the trial has ended");
  sleep_forever();
}

// The return address follows the frame's address.
[[gnu::noinline]] void forge_a_return() {
  static_cast<volatile std::uintptr_t*>(__builtin_frame_address(0))[1] =
      reinterpret_cast<std::uintptr_t>(&tell_of_hijack);
  report("forged: ", 1);
}

// Through a volatile pointer, which the compiler cannot follow.
template <std::size_t Offset, bool IsFreed>
void misuse_a_block() {
  auto* volatile const block = new std::array<std::uint8_t, 48>;
  if (IsFreed) {
    delete block;
  }
  poke(address_of(block) + Offset);
}

// QEMU's "edu" device, at 00:05.0, copies between memory and a buffer of its own.
void stray_by_dma() {
  constexpr std::uint32_t place = 5 << 3;
  constexpr std::uint64_t window = 0xF000'0000;
  constexpr std::uint64_t its_buffer = 0x40000;
  kernel::call(abi::Call::grant_ports, 0xCF8, 8);
  for (const auto& [offset, value] : {std::pair<std::uint32_t, std::uint32_t>{0x10, window}, {0x04, 6}}) {
    processor::write_port<std::uint32_t>(0xCF8, 1U << 31 | place << 8 | offset);
    processor::write_port(0xCFC, value);
  }
  auto* const dma = at_address<volatile std::uint64_t>(kernel::call(abi::Call::map_device, window + 0x80, 32));
  const auto copy = [&](std::uint64_t from, std::uint64_t to) {
    dma[0] = from;
    dma[1] = to;
    dma[2] = sizeof(std::uint64_t);
    for (dma[3] = from == its_buffer ? 3 : 1; (dma[3] & 1) != 0;) {
      kernel::sleep_until(kernel::run_time() + 5ms);
    }
  };
  const auto word = [](std::size_t offset) -> auto& {
    return *at_address<volatile std::uint64_t>(kernel::start().heap.address + offset);
  };
  const auto arrives_at = [&](std::size_t offset) {
    word(offset) = 0;
    copy(kernel::start().heap_physical, its_buffer);
    copy(its_buffer, kernel::start().heap_physical + offset);
    return word(offset) == word(0) ? 1U : 0U;
  };
  word(0) = 0x5EED;
  kernel::call(abi::Call::share_memory, kernel::start().heap.address, abi::page_bytes);
  report("before it is admitted: ", arrives_at(8));
  kernel::call(abi::Call::admit_device, place);
  report("in the shared page: ", arrives_at(16));
  report("in the next page: ", arrives_at(abi::page_bytes));
}

extern const std::array<Trial, 26> trials;
const std::array<Trial, 26> trials{{
    {"forge-return", forge_a_return},
    {"use-after-free", misuse_a_block<0, true>},
    {"overrun-block", misuse_a_block<48, false>},
    {"stray-dma", stray_by_dma},
    {"overrun-frame", overrun_a_frame},
    {"places", tell_places},
    {"preemption", share_a_cpu},
    {"relay", pass_the_baton},
    {"time", keep_time},
    {"memory", use_all_memory},
    {"write-code", [] { poke(reinterpret_cast<std::uintptr_t>(&report)); }},
    {"write-pointers", [] { poke(address_of(&trials)); }},
    {"write-kernel", [] { poke(16 << 20); }},
    {"write-null", [] { poke(baton); }},
    {"write-past-heap", [] { poke(kernel::start().heap.address + kernel::start().heap.bytes); }},
    {"run-heap", [] { poke_and_run(kernel::start().heap.address); }},
    {"run-stack", [] { poke_and_run(address_of(__builtin_frame_address(0)) - 1024); }},
    {"overflow-stack", [] { recurse(0); }},
    {"map-ram", [] { report("mapped at: ", kernel::call(abi::Call::map_device, 16 << 20, abi::page_bytes)); }},
    {"worker-reads-broker", show_the_worker_a_secret},
    {"worker-prints-broker", show_the_worker_a_secret},
    {"worker-uses-port", show_the_worker_a_secret},
    {"worker-maps-device", see_the_worker_stopped},
    {"worker-gives-up", see_the_worker_stopped},
    {"worker-hangs", restart_a_busy_worker},
    {"fail-while-serving",
     [] {
       kernel::call(abi::Call::mark_serving);
       report("wall clock: ", kernel::since_epoch(kernel::run_time()) / 1s);
       kernel::fail("the trial asked for it");
     }},
}};

}  // namespace
}  // namespace ternmq::probe

void ternmq::unikernel::program_main() {
  for (const probe::Trial& trial : probe::trials) {
    if (probe::is_trial(trial.name)) {
      trial.run();
      kernel::write_line("the trial has ended");
      probe::sleep_forever();
    }
  }
  kernel::refuse("the command line names no trial");
}
