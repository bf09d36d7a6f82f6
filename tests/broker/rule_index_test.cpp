// Long lists of access rules, against a scan of each rule by itself.
#include <random>

#include "broker/auth/authorizer.hpp"
#include "config/schema/canonical.hpp"
#include "support/fixtures.hpp"
#include "support/memory_files.hpp"

namespace ternmq::test {
namespace {

class RuleDice {
 public:
  explicit RuleDice(std::uint32_t seed) : random_(seed) {}

  std::size_t below(std::size_t limit) { return random_() % limit; }
  std::string one_of(std::initializer_list<const char*> texts) { return texts.begin()[below(texts.size())]; }
  std::string name() { return one_of({"a", "a", "b", "ab", "aa", "", "a/b", "+", "#", "$a", "$SYS"}); }

  std::string path(std::initializer_list<const char*> levels, std::size_t one_in_for_rest) {
    std::string text = one_of(levels);
    for (std::size_t more = below(4); more > 0; --more) {
      text += "/" + one_of(levels);
    }
    if (below(one_in_for_rest) != 0) {
      return text;
    }
    return below(20) == 0 ? "#" : text + "/#";
  }

  config::Rule rule() {
    const std::size_t directions = 1 + below(3);
    return {below(3) == 0 ? config::Effect::deny : config::Effect::allow, (directions & 1) != 0, (directions & 2) != 0,
            path({"a", "a", "b", "b", "ab", "aa", "", "+", "+", "$a", "$SYS", "\1", "\2", "a\1", "\2b", "\1\2", "\2\1",
                  "a\2\1"},
                 4)};
  }

 private:
  std::mt19937 random_;
};

config::Config config_with(config::Dialect dialect, config::Rules rules) {
  config::Config config;
  config.dialect = dialect;
  auto policy = std::make_shared<config::Policy>();
  policy->everyone = std::move(rules);
  config.listeners.emplace_back().policy = std::move(policy);
  return config;
}

broker::Verdict verdict_of(const config::Config& config, const broker::Actor& actor, bool is_publish,
                           std::string_view topic) {
  broker::Authorizer access(config);
  return is_publish ? access.check_publish(actor, topic) : access.check_receive(actor, topic);
}

// A list of one rule has no index. The first deny that decides by itself wins, and else the first such allow.
const config::Rule* by_scan(const config::Rules& rules, const std::vector<config::Config>& singles,
                            const broker::Actor& actor, bool is_publish, std::string_view topic) {
  for (const config::Effect effect : {config::Effect::deny, config::Effect::allow}) {
    for (std::size_t at = 0; at < rules.size(); ++at) {
      if (rules[at].effect == effect && verdict_of(singles[at], actor, is_publish, topic).rule != nullptr) {
        return &rules[at];
      }
    }
  }
  return nullptr;
}

TEST(RuleIndex, FindsTheSameRuleAsAScan) {
  std::array<int, 3> outcomes{};  // No rule, a deny, an allow.
  for (std::uint32_t seed = 0; seed < seed_count(60); ++seed) {
    RuleDice dice(seed);
    const auto dialect = seed % 2 == 0 ? config::Dialect::ternmq : config::Dialect::mosquitto;
    config::Rules written;
    for (std::size_t count = config::Rules::scanned_max + 1 + dice.below(150); count > 0; --count) {
      written.push_back(dice.rule());
    }
    // A packed configuration's rules are sorted anew.
    const config::Config plain = config_with(dialect, std::move(written));
    const config::Config config = seed % 3 == 0 ? config::canonical(plain) : plain;
    const config::Rules& rules = config.listeners[0].policy->everyone;
    std::vector<config::Config> singles;
    for (const config::Rule& rule : rules) {
      singles.push_back(config_with(dialect, {rule}));
    }
    for (int question = 0; question < 300; ++question) {
      const std::string identity = dice.name();
      const std::string client_id = dice.name();
      const std::string topic = dice.path({"a", "a", "b", "ab", "aa", "aab", "", "+", "$a", "$SYS", "c"}, 8);
      const broker::Actor actor{identity, client_id, 0, config::Role::device, true};
      const bool is_publish = dice.below(2) == 0;
      const config::Rule* const wanted = by_scan(rules, singles, actor, is_publish, topic);
      const broker::Verdict verdict = verdict_of(config, actor, is_publish, topic);
      ASSERT_EQ(verdict.rule, wanted) << "seed " << seed << ": " << identity << ", " << client_id << ", " << topic;
      ASSERT_EQ(verdict.allows, wanted != nullptr && wanted->effect == config::Effect::allow);
      ++outcomes.at((wanted != nullptr ? 1 : 0) + (verdict.allows ? 1 : 0));
    }
  }
  EXPECT_GT(std::ranges::min(outcomes), 500);
}

// A scan would make billions of comparisons here.
void expect_direct_answers(const Files& files, int count) {
  const Loaded loaded = load(files);
  ASSERT_EQ(loaded.errors, "");
  broker::Authorizer access(loaded.config);
  const broker::Actor actor{"ann", "ann", 0, config::Role::device, false};
  for (int number = 0; number < count; ++number) {
    ASSERT_TRUE(access.may_publish(actor, fmt::format("own/{}/x", number)));
    ASSERT_TRUE(access.may_publish(actor, fmt::format("by/ann-{}", number)));
    ASSERT_FALSE(access.may_publish(actor, fmt::format("by/bob-{}", number)));
  }

  const config::RuleIndex* const index = loaded.config.listeners[0].policy->everyone.index();
  ASSERT_NE(index, nullptr);
  config::RuleIndex::Steps steps;
  int tried = 0;
  std::ignore = index->find({config::Rules::kind_of(config::Effect::allow, true), "by/ann-77", "ann", "ann"}, steps,
                            [&](std::uint32_t /*rule*/) { return ++tried == 0; });
  EXPECT_EQ(tried, 1);
}

TEST(RuleIndex, AnswersFromAHundredThousandRulesWithoutScanningThem) {
  constexpr int count = 50'000;
  std::string acl = "user ann\n";
  std::string own;
  std::string common;
  for (int number = 0; number < count; ++number) {
    acl += fmt::format("topic write own/{0}/#\npattern write by/%{1}-{0}\n", number, number % 2 == 0 ? 'u' : 'c');
    own += fmt::format("'own/{}/#',\n", number);
    common += fmt::format("'by/{{id}}-{}',\n", number);
  }
  expect_direct_answers({{"mosquitto.conf", "listener 1883\nallow_anonymous true\nacl_file acl"}, {"acl", acl}}, count);
  const std::string listener = "[[listener]]\nport = 0\ntransport = 'plain'\nlogin = 'anonymous'\nallow_from = '::1'";
  expect_direct_answers({{"ternmq.toml", fmt::format("{}\n[[rule]]\nidentities = 'ann'\npublish = [{}]\n[[rule]]\n"
                                                     "publish = [{}]",
                                                     listener, own, common)}},
                        count);
}

}  // namespace
}  // namespace ternmq::test
