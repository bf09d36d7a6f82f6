// Access rules, from their TOML text to each verdict, against a model of docs/access.md.
#include <fmt/core.h>

#include "broker/auth/authorizer.hpp"
#include "fuzz/stage.hpp"

namespace ternmq::fuzz {
namespace {

using Levels = std::vector<std::string>;

constexpr auto topic_levels = std::to_array<const char*>({"a", "b", "", "$x", "ann", "xann", "bob"});
constexpr auto filter_levels = std::to_array<const char*>({"a", "b", "", "$x", "ann", "+", "#"});
constexpr auto pattern_levels = std::to_array<const char*>({"a", "b", "", "$x", "{id}", "x{id}", "+", "#"});
constexpr auto identities = std::to_array<const char*>({"ann", "bob", "a", "a/b", "+", "#", "$x"});

template <typename Choices>
Levels read_levels(Step& step, const Choices& choices) {
  Levels levels;
  for (int count = 1 + step.byte() % 3; count > 0 && (levels.empty() || levels.back() != "#"); --count) {
    levels.emplace_back(step.pick(choices));
  }
  return levels == Levels{""} ? Levels{"a"} : levels;
}

std::string with_slashes(const Levels& levels) {
  std::string text;
  for (const std::string& level : levels) {
    text += "/" + level;
  }
  return text.substr(1);
}

bool matches(const Levels& filter, const Levels& topic) {
  if (!topic.empty() && topic.front().starts_with('$') && (filter.front() == "+" || filter.front() == "#")) {
    return false;
  }
  for (std::size_t at = 0; at < filter.size(); ++at) {
    if (filter[at] == "#") {
      return true;
    }
    if (at == topic.size() || (filter[at] != "+" && filter[at] != topic[at])) {
      return false;
    }
  }
  return filter.size() == topic.size();
}

// No pattern names the level "z", so one that matches all of these matches all that the filter does.
std::vector<Levels> witnesses_of(Levels filter) {
  std::ranges::replace(filter, "+", "z");
  if (filter.back() != "#") {
    return {filter};
  }
  filter.pop_back();
  std::vector<Levels> topics;
  for (; filter.size() < 6; filter.emplace_back("z")) {
    topics.push_back(filter);
  }
  return topics;
}

struct ModelRule {
  enum class For : std::uint8_t { everyone, identity, role };

  explicit ModelRule(Step& step)
      : denies(step.byte() % 3 == 1),
        publishes(step.byte() % 2 == 1),
        whom(step.pick(std::array{For::everyone, For::identity, For::role})),
        identity(step.pick(identities)),
        pattern(read_levels(step, pattern_levels)) {}

  [[nodiscard]] std::string to_toml() const {
    const std::array<std::string, 3> subjects{"", "identities = ['" + identity + "']", "roles = ['service']"};
    return fmt::format("[[rule]]\neffect = '{}'\n{} = ['{}']\n{}\n", denies ? "deny" : "allow",
                       publishes ? "publish" : "subscribe", with_slashes(pattern),
                       subjects.at(std::to_underlying(whom)));
  }

  [[nodiscard]] bool applies(const broker::Actor& actor, bool is_publish, const Levels& topic) const {
    if (publishes != is_publish || (whom == For::identity && identity != actor.identity) ||
        (whom == For::role && actor.role != config::Role::service)) {
      return false;
    }
    Levels filter;
    for (const std::string& level : pattern) {
      if (!level.ends_with("{id}")) {
        filter.push_back(level);
      } else if (actor.identity.find_first_of("/+#") == std::string_view::npos &&
                 !(filter.empty() && level == "{id}" && actor.identity.starts_with('$'))) {
        filter.push_back(level.substr(0, level.size() - 4).append(actor.identity));
      } else {
        filter.emplace_back("#");
        return denies && (filter.size() == 1 || matches(filter, topic));
      }
    }
    return (denies && filter == Levels{"#"}) || matches(filter, topic);
  }

  bool denies;
  bool publishes;
  For whom;
  std::string identity;
  Levels pattern;
};

void check_question(const std::vector<ModelRule>& rules, broker::Authorizer& access, Step step) {
  const broker::Actor actor{step.pick(identities), "client", 0,
                            step.pick(std::array{config::Role::device, config::Role::service}), true};
  const auto any_covers = [&](bool denies, bool is_publish, const std::vector<Levels>& topics) {
    return std::ranges::any_of(rules, [&](const ModelRule& rule) {
      return rule.denies == denies &&
             std::ranges::all_of(topics, [&](const Levels& topic) { return rule.applies(actor, is_publish, topic); });
    });
  };
  const auto allows = [&](bool is_publish, const std::vector<Levels>& topics) {
    return any_covers(false, is_publish, topics) && !any_covers(true, is_publish, topics);
  };
  const Levels topic = read_levels(step, topic_levels);
  TERNMQ_ASSERT(access.may_publish(actor, with_slashes(topic)) == allows(true, {topic}));
  TERNMQ_ASSERT(access.may_receive(actor, with_slashes(topic)) == allows(false, {topic}));
  const Levels filter = read_levels(step, filter_levels);
  TERNMQ_ASSERT(access.may_subscribe(actor, with_slashes(filter)) == allows(false, witnesses_of(filter)));
}

// A step is a rule or a question. The built-in rules are about other topics than these.
void run_access(std::string_view input) {
  std::vector<ModelRule> rules;
  std::vector<Step> questions;
  std::string toml = plain_listener("login = 'anonymous'");
  for (Step step : steps_of(input)) {
    if (step.byte() % 2 == 0) {
      toml += rules.emplace_back(step).to_toml();
    } else {
      questions.push_back(step);
    }
  }
  const config::Config config = config_of({{"ternmq.toml", toml}});
  broker::Authorizer access(config);
  for (const Step& question : questions) {
    check_question(rules, access, question);
  }
}

Inputs access_seeds() {
  return {script({head(0, 0, 0, 0, 0, 1, 0, 7), head(0, 1, 0, 2, 0, 1, 0, 4), head(0, 0, 1, 1, 0, 1, 5, 6),
                  head(1, 0, 1, 1, 0, 4, 1, 0, 5), head(1, 3, 0, 1, 5, 1, 1, 0, 6)})};
}

}  // namespace

std::vector<Target> access_targets() { return {{"access", run_access, access_seeds}}; }

}  // namespace ternmq::fuzz
