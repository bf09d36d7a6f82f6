// The threads that run the clients, and the main thread's calls to control them and wait for them.
#pragma once
#include <atomic>
#include <condition_variable>
#include <deque>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

#include "loadgen/client.hpp"

namespace ternmq::load {

using Seconds = std::chrono::duration<double>;

// A count that only rises, and what it counts.
struct Progress {
  std::string_view unit;
  std::function<std::uint64_t()> count;
};

// Each wait throws what any thread has thrown.
class WorkerPool : Pinned {
 public:
  // The threads run while this lives. Declare it after all that their callbacks use.
  class RunScope : Pinned {
   public:
    explicit RunScope(WorkerPool& workers);
    ~RunScope();

   private:
    WorkerPool& workers_;
  };

  WorkerPool(const Target& its_target, std::uint32_t threads, bool shows_progress);

  [[nodiscard]] std::size_t size() const { return loops_.size(); }
  // Clients are assigned to loops round-robin.
  Loop& loop_of(std::size_t client) { return loops_[client % size()]; }

  // Runs `task` on every loop's thread, with that loop's index, and waits for all.
  void on_each(const std::function<void(std::size_t)>& task);
  // Runs `task` for each client below `count` on its own thread.
  void for_clients(std::size_t count, const std::function<void(std::size_t)>& task);

  void run_for(Seconds time, std::string_view phase, const Progress& progress);
  // Returns false if the progress count does not change for `stall_timeout`.
  bool await(const std::function<bool()>& is_done, Seconds stall_timeout, std::string_view phase,
             const Progress& progress);
  // Throws if the count stops short of `goal`.
  void await_count(std::uint64_t goal, std::string_view phase, const Progress& progress);

  // Merges the loops' latency histograms, and resets them.
  Histogram take_latencies();
  std::vector<double> cpu_seconds();

  const Target& target;

 private:
  void sleep_until(Clock::time_point time);
  void show(std::string_view phase, const Progress& progress);

  std::deque<Loop> loops_;
  std::vector<std::jthread> threads_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::exception_ptr failure_;
  std::size_t running_ = 0;
  std::size_t tasks_left_ = 0;

  bool shows_progress_;
  Clock::time_point began_at_ = Clock::now();
  Clock::time_point shown_at_ = began_at_;
  Clock::time_point counted_at_;
  std::uint64_t counted_ = 0;
};

}  // namespace ternmq::load
