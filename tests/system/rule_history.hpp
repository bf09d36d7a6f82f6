// The access rules that may have been in force, over time. All is allowed that is not denied.
#pragma once
#include <algorithm>

#include "system/facts.hpp"

namespace ternmq::simulation {

enum class Right : std::uint8_t { publish, receive };

struct Denial {
  std::size_t identity = 0;
  Right right = Right::publish;
  std::string filter;
};

class RuleHistory {
 public:
  // From now on the broker may follow these, or the earlier ones.
  void propose(std::vector<Denial> denials) { epochs_.push_back({std::move(denials)}); }

  void enforce_latest(Tick now) {
    for (std::size_t index = 0; index + 1 < epochs_.size(); ++index) {
      epochs_[index].ended_at = std::min(epochs_[index].ended_at, now);
    }
  }

  [[nodiscard]] bool may_have_denied(std::size_t identity, Right right, std::string_view topic, Tick since) const {
    return std::ranges::any_of(
        epochs_, [&](const Epoch& it) { return it.ended_at >= since && it.denies(identity, right, topic); });
  }

  [[nodiscard]] bool may_have_allowed(std::size_t identity, Right right, std::string_view topic, Tick since) const {
    return std::ranges::any_of(
        epochs_, [&](const Epoch& it) { return it.ended_at >= since && !it.denies(identity, right, topic); });
  }

 private:
  struct Epoch {
    std::vector<Denial> denials;
    Tick ended_at = not_yet;

    [[nodiscard]] bool denies(std::size_t identity, Right right, std::string_view topic) const {
      return std::ranges::any_of(denials, [&](const Denial& it) {
        return it.identity == identity && it.right == right && matches(it.filter, topic);
      });
    }
  };

  std::vector<Epoch> epochs_;
};

}  // namespace ternmq::simulation
