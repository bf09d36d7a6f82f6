#include "broker/bridge/rejection_finder.hpp"

#include <algorithm>
#include <utility>

namespace ternmq::broker {
namespace {

constexpr std::chrono::seconds short_link_max{10};
constexpr std::size_t rejections_max = 1024;
constexpr std::uint32_t failures_to_reject = 3;
// If such a message has passed before, the cause is more likely the network, or a remote broker that is full.
constexpr std::uint32_t failures_to_reject_usual = 20;
constexpr std::size_t usual_size_spread = 16;
constexpr Duration first_retry_wait = std::chrono::minutes{1};
constexpr Duration retry_wait_max = std::chrono::hours{1};

}  // namespace

// The count doubles with each short link, to reach a message far into the retained ones.
bool RejectionFinder::on_up(RunTime now) {
  to_send_alone_ = short_links_ >= 2 ? 8U << std::min(short_links_, 20U) : 0;
  unchecked_since_ = now;
  last_sent_at_ = never;
  unconfirmed_.reset();
  return to_send_alone_ != 0;
}

const RejectionFinder::Rejection* RejectionFinder::rejection_of(const Sample& message) const {
  const auto found = rejections_.find(message.kind);
  return found != rejections_.end() && found->second.bytes <= message.bytes ? &found->second : nullptr;
}

bool RejectionFinder::has_passed_before(const Sample& message) const {
  const Sample& passed = passed_[message.kind % passed_.size()];
  return message.stands_for({passed.kind, passed.bytes + usual_size_spread});
}

bool RejectionFinder::sets_aside(const Sample& message) const {
  const Rejection* const rejection = rejection_of(message);
  return rejection != nullptr && !rejection->is_retried;
}

bool RejectionFinder::on_sent(const Sample& message, RunTime now) {
  last_sent_at_ = now;
  if (to_send_alone_ == 0 && rejection_of(message) == nullptr) {
    return false;
  }
  to_send_alone_ -= to_send_alone_ != 0 ? 1 : 0;
  unconfirmed_ = message;
  return true;
}

bool RejectionFinder::on_confirmed(const Sample& message, RunTime now) {
  if (Sample& passed = passed_[message.kind % passed_.size()]; !message.stands_for(passed)) {
    passed = message;
  }
  if (!unconfirmed_ || !unconfirmed_->stands_for(message)) {
    return false;
  }
  unconfirmed_.reset();
  unchecked_since_ = now;
  if (suspect_.stands_for(message)) {
    suspect_failures_ = 0;
  }
  if (rejection_of(message) != nullptr) {
    rejections_.erase(message.kind);
  }
  return true;
}

RejectionFinder::Finding RejectionFinder::on_down(RunTime now) {
  if (now - unchecked_since_ >= short_link_max) {
    short_links_ = 0;
  }
  short_links_ += last_sent_at_ != never && now - last_sent_at_ < short_link_max ? 1 : 0;
  const std::optional<Sample> message = std::exchange(unconfirmed_, std::nullopt);
  if (!message) {
    return Finding::nothing;
  }
  if (suspect_failures_ == 0 || suspect_.kind != message->kind) {
    suspect_ = *message;
    suspect_failures_ = 0;
  }
  suspect_.bytes = std::min(suspect_.bytes, message->bytes);
  const bool is_usual = has_passed_before(*message);
  if (++suspect_failures_ < (is_usual ? failures_to_reject_usual : failures_to_reject) &&
      rejection_of(*message) == nullptr) {
    return is_usual ? Finding::nothing : Finding::suspected;
  }
  if (retry_at_ == never) {
    retry_wait_ = rejections_.empty() ? first_retry_wait : std::min(2 * retry_wait_, retry_wait_max);
    retry_at_ = now + retry_wait_;
  }
  if (rejections_.size() == rejections_max) {
    rejections_.erase(rejections_.begin());
  }
  rejections_[suspect_.kind] = {.bytes = suspect_.bytes};
  suspect_failures_ = 0;
  return Finding::rejected;
}

void RejectionFinder::retry() {
  retry_at_ = never;
  for (auto& [kind, rejection] : rejections_) {
    rejection.is_retried = true;
  }
}

}  // namespace ternmq::broker
