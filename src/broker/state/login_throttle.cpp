#include "broker/state/login_throttle.hpp"

#include <algorithm>

namespace ternmq::broker {
namespace {

std::uint32_t seconds_of(RunTime time) {
  return static_cast<std::uint32_t>(std::chrono::floor<std::chrono::seconds>(time.time_since_epoch()).count());
}

std::uint32_t tag_of(LoginThrottle::Key key) { return static_cast<std::uint32_t>(key.hash >> 40); }

}  // namespace

std::pair<std::atomic<LoginThrottle::Entry>*, std::uint32_t> LoginThrottle::find(Key key, RunTime now) {
  auto& table = tables_[key.is_account ? 1 : 0];
  Bucket& bucket = table[key.hash % table.size()];
  std::atomic<Entry>* weakest = bucket.data();
  std::uint32_t fewest = UINT32_MAX;
  for (std::atomic<Entry>& place : bucket) {
    const Entry entry = place.load(std::memory_order_relaxed);
    const std::uint32_t failures = entry.forget_at_s > seconds_of(now) ? entry.failures : 0U;
    if (entry.tag == tag_of(key)) {
      return {&place, failures};
    }
    if (failures < fewest) {
      fewest = failures;
      weakest = &place;
    }
  }
  return {weakest, 0};
}

bool LoginThrottle::is_locked(Key key, RunTime now, const config::Access& settings) {
  return settings.login_failures_max != 0 && find(key, now).second >= settings.login_failures_max;
}

void LoginThrottle::note_failure(Key key, RunTime now, const config::Access& settings) {
  const auto [place, failures] = find(key, now);
  place->store(
      {seconds_of(now) + settings.lockout_s + 1, tag_of(key) & 0xFFFFFFU, std::min(failures + 1, 255U) & 0xFFU},
      std::memory_order_relaxed);
}

void LoginThrottle::note_success(Key key, RunTime now) {
  if (const auto [place, failures] = find(key, now); failures != 0) {
    place->store({}, std::memory_order_relaxed);
  }
}

}  // namespace ternmq::broker
