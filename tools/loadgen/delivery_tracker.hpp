// Tracks the delivery of one publisher's messages, which are numbered from 0.
#pragma once
#include <algorithm>
#include <cstdint>
#include <deque>
#include <vector>

#include "loadgen/sequence_check.hpp"

namespace ternmq::load {

struct Tally {
  std::uint64_t published = 0;
  std::uint64_t delivered = 0;  // Each message once for each subscriber that should get it.
  std::uint64_t lost = 0;
  std::uint64_t duplicated = 0;
  std::uint64_t reordered = 0;
  std::uint64_t corrupted = 0;
  std::uint64_t unacknowledged = 0;

  [[nodiscard]] std::uint64_t outstanding() const { return lost + unacknowledged; }
  [[nodiscard]] bool is_clean() const { return outstanding() + duplicated + reordered + corrupted == 0; }
};

enum class Audience : std::uint8_t { every_subscriber, one_subscriber };

// Each subscriber that may get these messages has a receiver index.
class DeliveryTracker {
 public:
  DeliveryTracker(Audience audience, std::uint32_t receiver_count)
      : checks_(audience == Audience::every_subscriber ? receiver_count : 0),
        slowest_receivers_(receiver_count),
        next_by_receiver_(audience == Audience::one_subscriber ? receiver_count : 0) {}

  void see(std::uint32_t receiver_index, std::uint64_t number) {
    if (checks_.empty()) {
      see_once(next_by_receiver_[receiver_index], number);
    } else {
      see_copy(checks_[receiver_index], number);
    }
  }

  // How many messages no longer count against the publisher's window.
  [[nodiscard]] std::uint64_t passed() const { return passed_; }

  // A message that is still in flight counts as lost.
  void add_to(Tally& tally, std::uint64_t published) const {
    tally.published += published;
    for (const SequenceCheck& check : checks_) {
      tally.delivered += check.delivered();
      tally.lost += published - check.delivered();
      tally.duplicated += check.duplicated();
      tally.reordered += check.reordered();
    }
    if (checks_.empty()) {
      tally.delivered += passed_;
      tally.lost += published - passed_;
      tally.duplicated += duplicated_;
      tally.reordered += reordered_;
    }
  }

 private:
  void see_copy(SequenceCheck& check, std::uint64_t number) {
    const bool was_slowest = check.next() == passed_;
    check.see(number);
    if (was_slowest && check.next() != passed_ && --slowest_receivers_ == 0) {
      passed_ = std::ranges::min_element(checks_, {}, &SequenceCheck::next)->next();
      slowest_receivers_ = static_cast<std::size_t>(std::ranges::count(checks_, passed_, &SequenceCheck::next));
    }
  }

  // Subscribers overtake each other all the time, so order is checked per subscriber.
  void see_once(std::uint64_t& next, std::uint64_t number) {
    const std::uint64_t word = number / 64;
    const std::uint64_t bit = std::uint64_t{1} << number % 64;
    if (word >= first_word_ + seen_.size()) {
      seen_.resize(word - first_word_ + 1);
    }
    if (word < first_word_ || (seen_[word - first_word_] & bit) != 0) {
      ++duplicated_;
      return;
    }
    seen_[word - first_word_] |= bit;
    for (; !seen_.empty() && seen_.front() == UINT64_MAX; ++first_word_) {
      seen_.pop_front();
    }
    ++passed_;
    reordered_ += number < next ? 1 : 0;
    next = std::max(next, number + 1);
  }

  std::uint64_t passed_ = 0;

  std::vector<SequenceCheck> checks_;
  std::size_t slowest_receivers_;

  std::vector<std::uint64_t> next_by_receiver_;
  std::deque<std::uint64_t> seen_;  // A bit for each message, from the first word that has a gap.
  std::uint64_t first_word_ = 0;
  std::uint64_t duplicated_ = 0;
  std::uint64_t reordered_ = 0;
};

}  // namespace ternmq::load
