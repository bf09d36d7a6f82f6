#include "broker/admin/admin_task_runner.hpp"

#include "broker/core.hpp"
#include "broker/monitor/client_json.hpp"

namespace ternmq::broker {
namespace {

using enum Errand::Kind;

constexpr std::uint32_t sessions_per_turn = 2048;
constexpr std::size_t rows_max = 500;
constexpr std::size_t portraits_max = 8;
constexpr mqtt::Violation by_management{mqtt::Reason::administrative_action, "management disconnected it"};

}  // namespace

void Errands::on_letter(ShardIndex /*from*/, letter::RunErrand& order) {
  errand_ = std::move(order.errand);
  slot_ = errand_->first_slot;
  if (errand_->kind == adopt) {
    core_.roster = errand_->roster;
    core_.adopt(errand_->setup);
  }
}

bool Errands::has_work() const { return errand_ != nullptr && !core_.post.is_congested(); }

void Errands::advance() {
  if (has_work() && (errand_->kind == delete_retained ? delete_some_retained() : visit_sessions())) {
    if (std::exchange(errand_, nullptr)->kind == delete_session) {
      core_.bridges.renew_sessions();
    }
    core_.post.send(0, letter::ErrandDone{std::make_unique<Findings>(std::exchange(findings_, {}))});
  }
}

bool Errands::visit_sessions() {
  const std::uint32_t end = std::min(slot_ + sessions_per_turn, core_.sessions.capacity());
  for (; slot_ < end; ++slot_) {
    if (findings_.rows.size() == rows_max) {
      findings_.next_slot = slot_;
      return true;
    }
    if (Session* const session = core_.sessions.at(slot_)) {
      visit(*session);
    }
  }
  return slot_ >= core_.sessions.capacity();
}

void Errands::visit(Session& session) {
  const Errand& errand = *errand_;
  if (errand.kind == adopt) {
    if (const auto sought = errand.sought_identities.find(session.name.identity());
        sought != errand.sought_identities.end()) {
      findings_.identities.insert(*sought);
    }
    review(session);
    return;
  }
  const std::string_view id = session.client_id();
  if ((errand.kind == list_clients ? !id.starts_with(errand.subject) : id != errand.subject) ||
      (errand.identity && *errand.identity != session.name.identity())) {
    return;
  }
  if (errand.kind == list_clients) {
    findings_.rows.push_back(sketch(session, core_).str());
  } else if (errand.kind == describe_client && findings_.count++ < portraits_max) {
    findings_.rows.push_back(portray(session, core_).str());
  } else if (errand.kind == delete_session || (errand.kind == disconnect_client && session.connection != nullptr)) {
    ++findings_.count;
    const SessionId session_id = session.id;
    if (session.connection != nullptr) {
      core_.endings.reject(*session.connection, by_management);
    }
    if (Session* const left = core_.sessions.find(session_id); left != nullptr && errand.kind == delete_session) {
      core_.sessions.end(*left);
    }
  }
}

void Errands::review(Session& session) {
  core_.sessions.withdraw_forbidden(session);
  if (session.connection == nullptr) {
    if (session.will != nullptr && core_.login.bars(session.actor(), session.will->serial, session.will->issuer)) {
      core_.sessions.drop_will(session);
    }
    return;
  }
  const mqtt::Violation* const objection =
      session.connection->is_link ? nullptr : core_.login.objection_to(*session.connection, session.actor());
  if (objection != nullptr) {
    ++findings_.count;
    core_.sessions.drop_will(session);
    core_.endings.reject(*session.connection, *objection);
  }
}

// As if a client had, so that subscribers hear of it.
bool Errands::delete_some_retained() {
  letter::ScanPage page = core_.retained.scan({.filter = errand_->subject, .cursor = topic_cursor_});
  for (const MessageRef& message : page.messages) {
    if (!message.facts().is_brokers) {
      core_.bulletin.publish({.topic = message.view().topic, .facts = {.retain = true}});
      ++findings_.count;
    }
  }
  topic_cursor_ = std::move(page.cursor);
  return topic_cursor_.empty();
}

}  // namespace ternmq::broker
