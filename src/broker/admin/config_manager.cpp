#include "broker/admin/config_manager.hpp"

#include "base/text.hpp"
#include "broker/admin/admin_executor.hpp"
#include "broker/admin/command_verifier.hpp"
#include "broker/admin/reload_check.hpp"
#include "broker/admin/tokenizer.hpp"
#include "broker/auth/stored_rules.hpp"
#include "broker/monitor/client_json.hpp"
#include "broker/monitor/sys_topics.hpp"
#include "broker/state/journal_writer.hpp"
#include "broker/state/shard_context.hpp"

namespace ternmq::broker {
namespace {

// Stored entries. The first two are sealed configurations. The third is the length in seconds of a trial that begins at
// the next start.
constexpr std::string_view confirmed_entry = "configuration";
constexpr std::string_view trial_entry = "trial";
constexpr std::string_view next_start_entry = "trial at start";

bool is_confirming(const MetadataStore& metadata) {
  return split_tokens(CommandVerifier::unfinished_command(metadata)) == Tokens{"confirm"} &&
         !metadata.find(MetadataStore::Section::state, trial_entry).empty();
}

// `running` is null if the listeners have not been opened yet.
std::expected<SharedSetup, std::string> open_stored(Supervisor& supervisor, std::string_view sealed, const Setup& base,
                                                    const config::Config* running) {
  const auto packed = base.unseal(sealed);
  if (!packed) {
    return std::unexpected("the local configuration has changed since this one was stored");
  }
  auto config = supervisor.unpack(to_bytes(*packed), base.config());
  if (!config) {
    return std::unexpected(config.error());
  }
  if (const auto obstacle = running != nullptr ? check_reloadable(*config, *running) : std::nullopt) {
    return std::unexpected(*obstacle);
  }
  return supervisor.prepare(std::move(*config));
}

}  // namespace

SharedSetup choose_first_setup(Supervisor& supervisor, const MetadataStore& metadata) {
  const SharedSetup base = supervisor.first_setup();
  const bool is_trial =
      is_confirming(metadata) || !metadata.find(MetadataStore::Section::state, next_start_entry).empty();
  const std::string_view sealed =
      metadata.find(MetadataStore::Section::state, is_trial ? trial_entry : confirmed_entry);
  const config::Config* const running = supervisor.can_start_with_stored() ? nullptr : &base->config();
  return sealed.empty() ? base : open_stored(supervisor, sealed, *base, running).value_or(base);
}

void ConfigManager::start() {
  MetadataStore& metadata = context_.shared.metadata;
  base_ = context_.shared.supervisor.first_setup();
  log_level_ = context_.config.log.level;
  const auto trial_s = parse_number<std::uint32_t>(metadata.find(MetadataStore::Section::state, next_start_entry));
  metadata.erase(journal_, MetadataStore::Section::state, next_start_entry);
  if (context_.setup != base_) {
    context_.shared.supervisor.configure_log(context_.config.log);
    context_.log.print(LogLevel::notice, "the configuration is one that management sent{}",
                       trial_s ? ", on trial" : "");
  } else if (const std::string_view sealed = metadata.find(MetadataStore::Section::state, confirmed_entry);
             !sealed.empty()) {
    skip_stored_config(sealed, *base_);
  }
  if (context_.setup != base_ && (trial_s || is_confirming(metadata))) {
    is_on_trial_ = true;
    trial_ends_at_ = trial_s ? context_.now.run + std::chrono::seconds{*trial_s} : never;
  } else {
    confirmed_ = context_.setup;
    end_trial();
  }
}

void ConfigManager::skip_stored_config(std::string_view sealed, const Setup& base) {
  if (base.unseal(sealed)) {  // The base is unchanged, so keep the stored one and log its error at each start.
    const auto opened = open_stored(context_.shared.supervisor, sealed, base, &context_.setup->config());
    context_.log.print(LogLevel::error,
                       "using the local configuration, since the one that management sent cannot be applied; send "
                       "it again: {}",
                       opened ? "a trial did not start" : opened.error());
    return;
  }
  context_.shared.metadata.erase(journal_, MetadataStore::Section::state, confirmed_entry);
  context_.log.print(LogLevel::warning,
                     "the local configuration has changed, and replaces the one that management sent");
}

RunTime ConfigManager::advance() {
  if (!has_reload_job_) {
    if (auto reloaded = context_.shared.supervisor.take_reloaded(); reloaded && after_reload_) {
      take_reloaded(std::move(*reloaded), std::exchange(after_reload_, {}));
    } else if (reloaded) {
      has_reload_job_ = true;
      admin_executor_.add_job([this, reloaded](const OnAnswer& done) {
        has_reload_job_ = false;
        take_reloaded(*reloaded, done);
      });
    }
  }
  if (trial_ends_at_ <= context_.now.run) {
    trial_ends_at_ = never;
    admin_executor_.add_job([this](const OnAnswer& done) { roll_back(done); });
  }
  if (warn_at_ <= context_.now.run) {
    warn_of_expiries();
  }
  return std::min(trial_ends_at_, warn_at_);
}

void ConfigManager::reload(OnAnswer done) {
  // Otherwise advance() would leave the result to a queued SIGHUP job, which waits for this one: a deadlock.
  has_reload_job_ = false;
  after_reload_ = std::move(done);
  context_.shared.supervisor.ask_to_reload();
}

void ConfigManager::take_reloaded(std::expected<config::Config, std::string> reloaded, const OnAnswer& done) {
  const auto fail = [&](const std::string& why) {
    context_.shared.failed_reloads += 1;
    context_.log.print(LogLevel::error, "the reload failed, and the old settings stay: {}", why);
    done(std::unexpected(why));
  };
  if (!reloaded || confirmed_ == nullptr) {
    fail(reloaded ? "a configuration is on trial that only a restart can replace" : reloaded.error());
    return;
  }
  Supervisor& supervisor = context_.shared.supervisor;
  const config::Config& running = context_.setup->config();
  const auto obstacle = check_reloadable(*reloaded, running);
  const auto base = supervisor.prepare(std::move(*reloaded));
  const std::string_view sealed = context_.shared.metadata.find(MetadataStore::Section::state, confirmed_entry);
  const SharedSetup sent =
      base && !sealed.empty() ? open_stored(supervisor, sealed, **base, &running).value_or(nullptr) : nullptr;
  if (!base || (obstacle && sent == nullptr)) {
    fail(base ? *obstacle : base.error());
    return;
  }
  if (sent == nullptr && !sealed.empty()) {
    skip_stored_config(sealed, **base);
  }
  base_ = *base;
  confirmed_ = sent != nullptr ? sent : base_;
  end_trial();
  switch_to(confirmed_, [this, done](Answer answer) {
    context_.log.print(LogLevel::notice, "reloaded the configuration");
    done(std::move(answer));
  });
}

void ConfigManager::switch_to(SharedSetup setup, OnAnswer done) {
  context_.shared.supervisor.configure_log(setup->config().log);
  log_level_ = setup->config().log.level;
  admin_executor_.apply_on_shards(std::move(setup), [this, done = std::move(done)](Answer answer) {
    warn_of_expiries();
    sys_topics_.start_over();
    stored_rules_.write_when_routed([done, answer = std::move(answer)] { done(answer); });
  });
}

void ConfigManager::start_trial(std::string_view packed, std::uint32_t trial_s, const OnAnswer& done) {
  Supervisor& supervisor = context_.shared.supervisor;
  auto config = supervisor.unpack(to_bytes(packed), base_->config());
  if (!config || is_on_trial_) {
    done(std::unexpected(config ? "another configuration is on trial; confirm it, or let it roll back"
                                : config.error()));
    return;
  }
  const auto obstacle = check_reloadable(*config, context_.setup->config());
  if (obstacle && !(supervisor.can_start_with_stored() && journal_.is_on())) {
    done(std::unexpected(*obstacle + (supervisor.can_start_with_stored()
                                          ? ", and there is no disk to store the configuration on"
                                          : ", after changing the broker's local configuration files")));
    return;
  }
  const auto setup = supervisor.prepare(std::move(*config));
  if (!setup) {
    done(std::unexpected(setup.error()));
    return;
  }
  context_.shared.metadata.put(journal_, MetadataStore::Section::state, trial_entry, base_->seal(packed));
  if (obstacle) {
    context_.shared.metadata.put(journal_, MetadataStore::Section::state, next_start_entry, fmt::format("{}", trial_s));
    admin_executor_.once_durable([this, done](bool /*is_stored*/) {
      command_verifier_.restart_soon();
      done(Json{{"restarts", true}});
    });
    return;
  }
  is_on_trial_ = true;
  trial_ends_at_ = context_.now.run + std::chrono::seconds{trial_s};
  switch_to(*setup, [done](Answer answer) {
    (*answer)["restarts"] = false;
    done(std::move(answer));
  });
}

Answer ConfigManager::confirm() {
  if (!is_on_trial_) {
    return std::unexpected("no configuration is on trial; it may have rolled back");
  }
  MetadataStore& metadata = context_.shared.metadata;
  metadata.put(journal_, MetadataStore::Section::state, confirmed_entry,
               std::string(metadata.find(MetadataStore::Section::state, trial_entry)));
  confirmed_ = context_.setup;
  end_trial();
  return Json::object();
}

void ConfigManager::end_trial() {
  is_on_trial_ = false;
  trial_ends_at_ = never;
  context_.shared.metadata.erase(journal_, MetadataStore::Section::state, trial_entry);
}

void ConfigManager::roll_back(const OnAnswer& done) {
  if (!is_on_trial_ || trial_ends_at_ != never) {  // An earlier job has ended that trial.
    done(Json::object());
    return;
  }
  end_trial();
  if (confirmed_ == nullptr) {
    command_verifier_.note("the new configuration was not confirmed in time, so a restart brings the old one back");
    command_verifier_.restart_soon();
    done(Json::object());
    return;
  }
  switch_to(confirmed_, [this, done](Answer answer) {
    command_verifier_.note("the new configuration was not confirmed in time, and was rolled back");
    done(std::move(answer));
  });
}

void ConfigManager::set_log_level(LogLevel level) {
  config::Logging settings = context_.config.log;
  settings.level = log_level_ = level;
  settings.muted_levels = 0;
  context_.shared.supervisor.configure_log(settings);
}

void ConfigManager::describe(Json& status) const {
  const std::string_view settled = context_.setup == base_ ? "own" : "sent by management";
  status["configuration"] = is_on_trial_ ? "on trial" : settled;
  if (trial_ends_at_ != never) {
    status["rolls_back_in_s"] = (trial_ends_at_ - context_.now.run) / std::chrono::seconds{1};
  }
}

void ConfigManager::warn_of_expiries() {
  using std::chrono::days;
  warn_at_ = context_.setup->expiries().empty() ? never : context_.now.run + days{1};
  for (const auto& [what, at] : context_.setup->expiries()) {
    if (at - context_.now.wall < days{context_.config.log.expiry_warning_days}) {
      context_.log.print(LogLevel::warning, "{} {} at {}; renew it, and reload", what,
                         at < context_.now.wall ? "expired" : "expires", to_iso_second(at.time_since_epoch().count()));
    }
  }
}

}  // namespace ternmq::broker
