// Runs one shard's long jobs, one after the other. The thread starts with the first.
#pragma once
#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

#include "base/pinned.hpp"
#include "daemon/os/descriptor.hpp"

namespace ternmq::host {

class BackgroundThread : Pinned {
 public:
  // The eventfd is signalled after each job.
  explicit BackgroundThread(const Descriptor& wake_event) : wake_event_(wake_event) {}

  void run(const std::function<void()>& job);
  // Waits for the job that is running.
  void stop() { thread_ = {}; }

 private:
  void serve(const std::stop_token& stop);

  const Descriptor& wake_event_;
  std::mutex mutex_;  // Held only to pass a job on.
  std::condition_variable_any has_job_;
  std::function<void()> job_;
  std::jthread thread_;
};

}  // namespace ternmq::host
