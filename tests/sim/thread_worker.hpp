// The real database worker on a thread that runs only while the broker waits for it, so that a run repeats exactly.
#pragma once
#include <semaphore.h>

#include <functional>
#include <thread>
#include <vector>

#include "storage/volume/worker_link.hpp"

namespace ternmq::test {

class ThreadWorker final : public storage::WorkerLink {
 public:
  ~ThreadWorker() override { ThreadWorker::stop(); }

  storage::Outcome<> restart() override {
    stop();
    ++starts;
    is_stopping_ = false;
    thread_ = std::jthread([this] {
      End end(*this);
      workers_turn_.acquire();
      if (!is_stopping_) {
        storage::run_worker(end);
      }
    });
    return {};
  }

  void stop() override {
    if (thread_.joinable()) {
      is_stopping_ = true;
      workers_turn_.release();
      thread_.join();
    }
  }

  [[nodiscard]] std::size_t memory_bytes() const override { return memory; }
  MutableBytes window() override { return window_; }

  Turn exchange(Duration /*limit*/) override {
    if (!thread_.joinable()) {  // As with a process that was stopped.
      return Turn::crashed;
    }
    workers_turn_.release();
    brokers_turn_.acquire();
    return after_exchange ? after_exchange(window_) : Turn::returned;
  }

  // Called whenever the worker hands back the window. It may alter the window, and picks the reported outcome.
  std::function<Turn(MutableBytes window)> after_exchange;
  std::size_t memory = 256 * kib;  // So little that SQLite spills pages in the middle of a transaction.
  int starts = 0;

 private:
  // GCC 12's std::binary_semaphore can miss a release: GCC bug 104928.
  struct Semaphore {
    Semaphore() { sem_init(&semaphore, 0, 0); }
    void release() { sem_post(&semaphore); }
    void acquire() {
      while (sem_wait(&semaphore) != 0) {
      }
    }
    sem_t semaphore{};
  };

  struct End final : storage::BrokerLink {
    explicit End(ThreadWorker& its_link) : link(its_link) {}

    MutableBytes window() override { return link.window_; }
    bool exchange() override {
      link.brokers_turn_.release();
      link.workers_turn_.acquire();
      return !link.is_stopping_;
    }

    ThreadWorker& link;
  };

  std::vector<std::uint8_t> window_ = std::vector<std::uint8_t>(storage::window_bytes);
  Semaphore workers_turn_;
  Semaphore brokers_turn_;
  bool is_stopping_ = false;
  std::jthread thread_;
};

}  // namespace ternmq::test
