// Who publishes on which topics, who subscribes to what, and so who should get each message.
#pragma once
#include <fmt/compile.h>
#include <fmt/format.h>

#include <numeric>
#include <optional>
#include <string>

#include "loadgen/delivery_tracker.hpp"

namespace ternmq::load {

enum class Pattern : std::uint8_t { fan_out, fan_in, shared, wildcards };

struct Shape {
  Pattern pattern = Pattern::fan_out;
  std::uint32_t publishers = 1;
  std::uint32_t subscribers = 1;  // In a fan-out, for each publisher.
  std::uint32_t topics = 1'000'000;
  std::uint32_t subscriptions = 1000;
  std::string topic_prefix = "devices/load";
};

class Layout {
 public:
  Layout(const Shape& shape, std::string_view run_name)
      : shape_(shape), run_name_(run_name), root_(fmt::format("{}/{}", shape.topic_prefix, run_name)) {
    // A stride near the golden ratio scatters successive topics. Coprime with their count, it visits all of them.
    for (stride_ = shape.topics * 618ULL / 1000; std::gcd(stride_, shape.topics) != 1;) {
      ++stride_;
    }
  }

  [[nodiscard]] std::uint32_t subscribers() const {
    return shape_.subscribers * (is(Pattern::fan_out) ? shape_.publishers : 1);
  }

  [[nodiscard]] DeliveryTracker make_tracker() const {
    return {is(Pattern::shared) || is(Pattern::wildcards) ? Audience::one_subscriber : Audience::every_subscriber,
            shape_.subscribers};
  }

  [[nodiscard]] std::uint64_t subscriptions() const {
    return is(Pattern::wildcards) ? shape_.subscriptions : subscribers();
  }

  // Subscriptions are assigned to subscribers round-robin.
  [[nodiscard]] std::string filter(std::uint64_t subscription) const {
    if (is(Pattern::wildcards)) {
      return fmt::format("{}/{}/{}/{}", root_, subscription / devices_per_site, subscription % devices_per_site,
                         subscription % 2 == 0 ? "+/value" : "#");
    }
    if (is(Pattern::fan_out)) {
      return fmt::format("{}/{}", root_, subscription / shape_.subscribers);
    }
    return is(Pattern::shared) ? fmt::format("$share/load{}/{}/+", run_name_, root_) : root_ + "/+";
  }

  [[nodiscard]] std::string filter_of_all() const { return root_ + "/#"; }

  // `topic` holds this publisher's last one, and is empty at first.
  void next_topic(std::uint32_t publisher, std::uint64_t number, std::string& topic) const {
    if (is(Pattern::wildcards)) {
      const std::uint64_t index = topic_index(publisher, number);
      const std::uint64_t device = index % shape_.subscriptions;
      topic.assign(root_);
      fmt::format_to(std::back_inserter(topic), FMT_COMPILE("/{}/{}/{}/value"), device / devices_per_site,
                     device % devices_per_site, index / shape_.subscriptions);
    } else if (topic.empty()) {
      topic = fmt::format("{}/{}", root_, publisher);
    }
  }

  // The subscriber's index in the publisher's `DeliveryTracker`. Empty if it should not get this message.
  [[nodiscard]] std::optional<std::uint32_t> receiver_index(std::uint32_t subscriber, std::uint32_t publisher,
                                                            std::uint64_t number) const {
    if (is(Pattern::fan_out)) {
      const std::uint64_t receiver_index = subscriber - std::uint64_t{publisher} * shape_.subscribers;
      return receiver_index < shape_.subscribers ? std::optional{static_cast<std::uint32_t>(receiver_index)}
                                                 : std::nullopt;
    }
    const bool is_stray = is(Pattern::wildcards) &&
                          topic_index(publisher, number) % shape_.subscriptions % shape_.subscribers != subscriber;
    return is_stray ? std::nullopt : std::optional{subscriber};
  }

 private:
  static constexpr std::uint32_t devices_per_site = 1000;

  [[nodiscard]] bool is(Pattern pattern) const { return shape_.pattern == pattern; }
  [[nodiscard]] std::uint64_t topic_index(std::uint32_t publisher, std::uint64_t number) const {
    return (number * shape_.publishers + publisher) % shape_.topics * stride_ % shape_.topics;
  }

  Shape shape_;
  std::string run_name_;
  std::string root_;
  std::uint64_t stride_;
};

}  // namespace ternmq::load
