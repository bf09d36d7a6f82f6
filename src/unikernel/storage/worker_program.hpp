// The broker's end of the link to the ring-3 worker.
#pragma once
#include "storage/volume/worker_link.hpp"
#include "unikernel/sys/fibers.hpp"

namespace ternmq::unikernel {

class WorkerProgram final : public storage::WorkerLink {
 public:
  // The worker's heap is taken from the broker's, and never returned.
  explicit WorkerProgram(Fibers& fibers);

  storage::Outcome<> restart() override;
  // A restarted worker only sleeps, which is as good as stopped.
  void stop() override { std::ignore = restart(); }
  [[nodiscard]] std::size_t memory_bytes() const override { return working_bytes_; }
  MutableBytes window() override;
  Turn exchange(Duration limit) override;

 private:
  Fibers& fibers_;
  std::size_t working_bytes_ = 0;
  MutableBytes heap_;
  std::uint32_t faults_at_start_ = 0;
};

}  // namespace ternmq::unikernel
