#include "fatal.hpp"

#include <atomic>

#include "arch.hpp"
#include "console.hpp"
#include "platform.hpp"

namespace ternmq::kernel {
namespace {

constexpr std::uint64_t reading_time_ns = 60'000'000'000;

std::atomic<bool> has_served = false;
std::atomic<bool> has_failed = false;
bool may_show_addresses = false;

}  // namespace

void stop_machine(std::string_view heading, std::string_view cause) {
  if (has_failed.exchange(true)) {
    arch::halt();
  }
  arch::stop_other_cpus();
  console::force_unlock();
  console::write_line("");
  console::write_line(heading, cause);
  if (!has_served) {
    console::write_line("Halted. A restart would end the same way.");
    arch::halt();
  }
  console::write_line("Restarting in 60 seconds.");
  const std::uint64_t until = now_ns() + reading_time_ns;
  for (std::uint64_t now = now_ns(); now < until; now = now_ns()) {
    arch::interrupt_after(until - now);
    arch::await_interrupt();
  }
  arch::restart();
}

void show_addresses(bool shows) { may_show_addresses = shows; }
bool shows_addresses() { return may_show_addresses; }
void mark_serving() { has_served = true; }
bool is_stopping() { return has_failed; }

}  // namespace ternmq::kernel
