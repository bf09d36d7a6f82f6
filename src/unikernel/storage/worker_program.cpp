#include "unikernel/storage/worker_program.hpp"

#include "unikernel/runtime/allocation.hpp"
#include "unikernel/storage/worker_handoff.hpp"

namespace ternmq::unikernel {

WorkerProgram::WorkerProgram(Fibers& fibers) : fibers_(fibers) {
  const std::size_t total_bytes = heap().total_bytes();
  working_bytes_ = std::clamp(total_bytes / 16 / mib * mib, 12 * mib, 48 * mib);
  // Add room for the worker's indexes: about 110 bytes for each stored queue and 70 for each retained topic. The limits
  // allow one of each per 2 KiB of memory.
  const std::size_t bytes = std::min(working_bytes_ + total_bytes / 12 / mib * mib, abi::worker_heap_bytes_max);
  heap_ = {static_cast<std::uint8_t*>(::operator new(bytes)), bytes};
  std::ranges::fill(heap_, 0);  // It may have held keys.
}

storage::Outcome<> WorkerProgram::restart() {
  const std::uint32_t starts = kernel::platform().worker_starts.load();
  window_owner().store(abi::Program::broker);
  kernel::call(abi::Call::start_worker, processor::address_of(heap_.data()), heap_.size());
  const bool has_started = fibers_.wait_until([&] { return kernel::platform().worker_starts.load() != starts; },
                                              kernel::run_time() + std::chrono::seconds{30});
  faults_at_start_ = kernel::platform().worker_faults.load();
  return has_started ? storage::Outcome<>{}
                     : storage::fail("the database worker does not start", storage::Fault::Cause::worker);
}

MutableBytes WorkerProgram::window() { return shared_window(); }

storage::WorkerLink::Turn WorkerProgram::exchange(Duration limit) {
  const auto has_crashed = [this] { return kernel::platform().worker_faults.load() != faults_at_start_; };
  window_owner().store(abi::Program::worker);
  kernel::wake(abi::Program::worker, kernel::platform().worker_cpu());
  if (!fibers_.wait_until([&] { return window_owner().load() == abi::Program::broker || has_crashed(); },
                          kernel::run_time() + limit)) {
    return Turn::timed_out;
  }
  return has_crashed() ? Turn::crashed : Turn::returned;
}

}  // namespace ternmq::unikernel
