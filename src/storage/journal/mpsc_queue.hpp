// A lock-free FIFO queue with many producers and one consumer.
#pragma once
#include <atomic>
#include <memory>
#include <utility>

#include "base/pinned.hpp"

namespace ternmq::storage {

template <typename T>
class MpscQueue : Pinned {
 public:
  ~MpscQueue() {
    while (take() != nullptr) {
    }
  }

  void send(std::unique_ptr<T> item) {
    Node* const node = new Node{std::move(item), newest_.load()};
    while (!newest_.compare_exchange_weak(node->next, node)) {
    }
  }

  // Null if there is none.
  std::unique_ptr<T> take() {
    if (oldest_ == nullptr && newest_.load() != nullptr) {
      for (Node* node = newest_.exchange(nullptr); node != nullptr;) {
        Node* const older = std::exchange(node->next, oldest_);
        oldest_ = std::exchange(node, older);
      }
    }
    if (oldest_ == nullptr) {
      return nullptr;
    }
    const std::unique_ptr<Node> node(std::exchange(oldest_, oldest_->next));
    return std::move(node->item);
  }

 private:
  struct Node {
    std::unique_ptr<T> item;
    Node* next;
  };

  std::atomic<Node*> newest_ = nullptr;
  Node* oldest_ = nullptr;
};

}  // namespace ternmq::storage
