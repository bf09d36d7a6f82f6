#include "broker/auth/time_floor.hpp"

#include "base/build_date.hpp"
#include "base/text.hpp"
#include "broker/state/journal_writer.hpp"
#include "broker/state/shard_context.hpp"

namespace ternmq::broker {
namespace {

constexpr std::string_view floor_entry = "time-floor";
// An hour of running moves the floor by a day at most, so a clock that is years ahead for a while does little harm.
constexpr int catch_up_speed = 24;
// The floor is stored rarely, because any write to the store causes a new backup.
constexpr auto storing_step = std::chrono::days{1};
constexpr auto worth_a_warning = std::chrono::minutes{5};

std::string to_date_text(WallTime time) { return to_iso_second(time.time_since_epoch().count()); }

}  // namespace

WallTime first_time_floor(const config::Timekeeping& settings, const MetadataStore& metadata) {
  if (settings.floor != config::FloorFrom::stored) {
    return settings.floor == config::FloorFrom::build ? build_date() : WallTime{};
  }
  const auto stored_s = parse_number<std::uint32_t>(metadata.find(MetadataStore::Section::state, floor_entry));
  return std::max(build_date(), WallTime{std::chrono::seconds{stored_s.value_or(0)}});
}

WallTime TimeFloor::certificate_time() const {
  return std::max(context_.now.wall, context_.shared.time_floor.load(std::memory_order_relaxed));
}

void TimeFloor::advance() {
  const Now& now = context_.now;
  const config::FloorFrom from = context_.config.time.floor;
  WallTime floor = context_.shared.time_floor.load(std::memory_order_relaxed);
  if (advanced_at_ == never) {
    advanced_at_ = now.run;
    stored_ = floor;
    if (from != config::FloorFrom::stored) {
      context_.shared.metadata.erase(journal_, MetadataStore::Section::state, floor_entry);
    }
  } else if (now.run - advanced_at_ < std::chrono::seconds{1} || from == config::FloorFrom::off) {
    return;
  }
  const auto elapsed = std::chrono::floor<std::chrono::seconds>(now.run - advanced_at_);
  advanced_at_ += elapsed;
  // While the clock is well behind the floor, the floor advances by the elapsed run time. Otherwise it follows the
  // clock, which may be slewed.
  const WallTime passed = now.wall + worth_a_warning < floor + elapsed ? floor + elapsed : floor;
  floor = std::max(passed, std::min(now.wall, floor + elapsed * catch_up_speed));
  context_.shared.time_floor.store(floor, std::memory_order_relaxed);
  if (const bool is_behind = now.wall + worth_a_warning < floor; !std::exchange(has_warned_, is_behind) && is_behind) {
    context_.log.print(
        LogLevel::warning,
        "the system clock says {}, which is before the time floor {}, so certificates are checked against the floor; "
        "correct the clock or, if it is right, run the command reset-time-floor",
        to_date_text(now.wall), to_date_text(floor));
  }
  if (floor - stored_ >= storing_step) {
    store(floor);
  }
}

void TimeFloor::store(WallTime floor) {
  if (context_.config.time.floor == config::FloorFrom::stored && journal_.accepts_writes()) {
    stored_ = floor;
    context_.shared.metadata.put(journal_, MetadataStore::Section::state, floor_entry,
                                 fmt::format("{}", floor.time_since_epoch().count()));
  }
}

WallTime TimeFloor::reset() {
  if (context_.config.time.floor == config::FloorFrom::off) {
    return {};
  }
  const WallTime floor = std::max(context_.now.wall, build_date());
  context_.shared.time_floor.store(floor, std::memory_order_relaxed);
  advanced_at_ = context_.now.run;
  context_.shared.metadata.erase(journal_, MetadataStore::Section::state, floor_entry);
  store(floor);
  context_.log.print(LogLevel::warning, "the time floor for certificate checks was reset to {}", to_date_text(floor));
  return floor;
}

}  // namespace ternmq::broker
