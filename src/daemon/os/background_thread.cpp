#include "daemon/os/background_thread.hpp"

#include <sys/eventfd.h>

#include <utility>

namespace ternmq::host {

void BackgroundThread::run(const std::function<void()>& job) {
  try {
    if (!thread_.joinable()) {
      thread_ = std::jthread([this](const std::stop_token& stop) { serve(stop); });
    }
  } catch (const std::system_error&) {  // A slow turn is better than a login that never ends.
    job();
    return;
  }
  {
    const std::scoped_lock lock(mutex_);
    job_ = job;
  }
  has_job_.notify_one();
}

void BackgroundThread::serve(const std::stop_token& stop) {
  pthread_setname_np(pthread_self(), "passwords");
  for (std::unique_lock lock(mutex_); has_job_.wait(lock, stop, [this] { return job_ != nullptr; }); lock.lock()) {
    const std::function<void()> job = std::exchange(job_, nullptr);
    lock.unlock();
    job();
    eventfd_write(wake_event_.get(), 1);
  }
}

}  // namespace ternmq::host
