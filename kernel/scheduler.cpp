#include "scheduler.hpp"

#include <algorithm>
#include <atomic>
#include <utility>

#include "fatal.hpp"
#include "line.hpp"
#include "platform.hpp"
#include "programs.hpp"

namespace ternmq::kernel::scheduler {
namespace {

using abi::Program;

// The time slice, when both programs can run on a CPU.
constexpr std::uint64_t slice_ns = 2'000'000;
constexpr std::uint64_t watch_period_ns = 1'000'000'000;

struct Thread {
  std::atomic<arch::Context*> context = nullptr;
  const volatile abi::ThreadHeader* header = nullptr;
  std::atomic<bool> was_woken = false;
  std::atomic<bool> must_restart = false;
  bool is_stopped = false;
  bool is_asleep = false;
  std::uint64_t deadline_ns = 0;

  [[nodiscard]] bool can_run() const { return !is_asleep && !is_stopped && context != nullptr; }

  bool end_sleep(std::uint64_t now) {
    const bool ends = is_asleep && (was_woken.exchange(false) || deadline_ns <= now);
    is_asleep = is_asleep && !ends;
    return ends;
  }

  [[nodiscard]] std::uint64_t next_deadline() const { return is_asleep ? deadline_ns : abi::no_deadline; }
};

struct alignas(64) Cpu {
  Thread broker;
  Thread worker;
  Thread* running = nullptr;
  std::uint64_t slice_end_ns = 0;
  std::uint64_t watch_at_ns = 0;
  std::uint64_t seen_turns = 0;
  std::uint32_t checks_without_turn = 0;

  Thread& thread(Program program) { return program == Program::broker ? broker : worker; }

  // A broker that wakes goes first, since a client waits for it.
  Thread* pick(std::uint64_t now) {
    const bool broker_woke = broker.end_sleep(now);
    worker.end_sleep(now);
    if (!worker.can_run()) {
      return broker.can_run() ? &broker : nullptr;
    }
    if (!broker.can_run()) {
      return &worker;
    }
    if (broker_woke || running == nullptr) {
      return &broker;
    }
    if (now < slice_end_ns) {
      return running;
    }
    return running == &broker ? &worker : &broker;
  }

  // The watchdog. It counts checks, not time, so a long pause of this CPU by the host counts only once.
  void watch_broker(std::uint64_t now) {
    if (now < watch_at_ns || !broker.can_run()) {
      return;
    }
    watch_at_ns = now + watch_period_ns;
    const std::uint64_t turns = broker.header->turns;
    const std::uint32_t limit = broker.header->hang_limit_s;
    checks_without_turn = std::exchange(seen_turns, turns) == turns && limit != 0 ? checks_without_turn + 1 : 0;
    if (limit != 0 && checks_without_turn >= limit) {
      fatal(Line() << "the broker has run for " << limit << " s on CPU " << arch::this_cpu()
                   << " without finishing a turn");
    }
  }

  // The timer is set again every time, because a live migration can lose it.
  void set_timer(std::uint64_t now) const {
    const bool is_shared = broker.can_run() && worker.can_run();
    const std::uint64_t due =
        std::min({broker.next_deadline(), worker.next_deadline(), is_shared ? slice_end_ns : abi::no_deadline,
                  broker.can_run() ? std::max(watch_at_ns, now) : abi::no_deadline});
    if (due != abi::no_deadline) {
      arch::interrupt_after(due - now);
    }
  }

  [[nodiscard]] bool has_only_broker() const {
    return !worker.can_run() && worker.next_deadline() == abi::no_deadline && !broker.was_woken;
  }
};

constinit std::array<Cpu, abi::cpus_max> cpus;

Cpu& here() { return cpus[arch::this_cpu()]; }

void reschedule(std::uint32_t cpu) {
  if (cpu != arch::this_cpu()) {
    arch::interrupt_cpu(cpu);
  }
}

void restart_worker_if_asked(Cpu& cpu, arch::Frame& frame) {
  Thread& worker = cpu.worker;
  if (worker.must_restart.load(std::memory_order_relaxed) && worker.must_restart.exchange(false)) {
    programs::reset_worker(*worker.context, cpu.running == &worker ? &frame : nullptr);
    worker.is_stopped = worker.is_asleep = false;
    ++platform.worker_starts;
    wake(Program::broker, 0);
  }
}

}  // namespace

void restart_worker() {
  cpus[platform.worker_cpu()].worker.must_restart = true;
  reschedule(platform.worker_cpu());
}

void stop_worker() {
  here().worker.is_stopped = true;
  ++platform.worker_faults;
  wake(Program::broker, 0);
}

bool has_thread(Program program, std::uint32_t cpu) { return cpus[cpu].thread(program).context != nullptr; }

void add_thread(Program program, std::uint32_t cpu, arch::Context& context, const abi::ThreadHeader& header) {
  cpus[cpu].thread(program).header = &header;
  cpus[cpu].thread(program).is_stopped = program == Program::worker;
  cpus[cpu].thread(program).context = &context;
  reschedule(cpu);
}

void wake(Program program, std::uint32_t cpu) {
  if (!cpus[cpu].thread(program).was_woken.exchange(true)) {
    reschedule(cpu);
  }
}

Program running_program() { return here().running == &here().worker ? Program::worker : Program::broker; }

void sleep_until(std::uint64_t deadline_ns) {
  here().running->is_asleep = true;
  here().running->deadline_ns = deadline_ns;
}

void choose(arch::Frame& frame) {
  Cpu& cpu = here();
  restart_worker_if_asked(cpu, frame);
  std::uint64_t now = now_ns();
  Thread* next = cpu.pick(now);
  while (next == nullptr) {
    cpu.set_timer(now);
    arch::await_interrupt();
    restart_worker_if_asked(cpu, frame);
    now = now_ns();
    next = cpu.pick(now);
  }
  if (next != cpu.running || now >= cpu.slice_end_ns) {
    cpu.slice_end_ns = now + slice_ns;
  }
  cpu.watch_broker(now);
  cpu.set_timer(now);
  arch::allow_fast_paths(next == cpu.running && cpu.has_only_broker());
  if (next != cpu.running) {
    arch::Context* const previous = cpu.running == nullptr ? nullptr : cpu.running->context.load();
    cpu.running = next;
    arch::switch_thread(frame, previous, *next->context);
  }
}

}  // namespace ternmq::kernel::scheduler
