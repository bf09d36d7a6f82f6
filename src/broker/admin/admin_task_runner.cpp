#include "broker/admin/admin_task_runner.hpp"

#include "broker/core.hpp"
#include "broker/monitor/client_json.hpp"

namespace ternmq::broker {
namespace {

using enum AdminTask::Kind;

constexpr std::uint32_t sessions_per_turn = 2048;
constexpr std::size_t rows_max = 500;
constexpr std::size_t details_max = 8;
constexpr mqtt::Violation by_management{mqtt::Reason::administrative_action, "management disconnected it"};

}  // namespace

void AdminTaskRunner::on_shard_message(ShardIndex /*from*/, msg::RunAdminTask& order) {
  task_ = std::move(order.task);
  slot_ = task_->first_slot;
  if (task_->kind == adopt) {
    core_.auth_snapshot = task_->auth_snapshot;
    core_.adopt(task_->setup);
  }
}

bool AdminTaskRunner::has_work() const { return task_ != nullptr && !core_.channel.is_congested(); }

void AdminTaskRunner::advance() {
  if (has_work() && (task_->kind == delete_retained ? delete_some_retained() : visit_sessions())) {
    if (std::exchange(task_, nullptr)->kind == delete_session) {
      core_.bridges.renew_sessions();
    }
    core_.channel.send(0, msg::AdminTaskDone{std::make_unique<AdminTaskResult>(std::exchange(result_, {}))});
  }
}

bool AdminTaskRunner::visit_sessions() {
  const std::uint32_t end = std::min(slot_ + sessions_per_turn, core_.sessions.capacity());
  for (; slot_ < end; ++slot_) {
    if (result_.rows.size() == rows_max) {
      result_.next_slot = slot_;
      return true;
    }
    if (Session* const session = core_.sessions.at(slot_)) {
      visit(*session);
    }
  }
  return slot_ >= core_.sessions.capacity();
}

void AdminTaskRunner::visit(Session& session) {
  const AdminTask& task = *task_;
  if (task.kind == adopt) {
    if (const auto sought = task.sought_identities.find(session.name.identity());
        sought != task.sought_identities.end()) {
      result_.identities.insert(*sought);
    }
    review(session);
    return;
  }
  const std::string_view id = session.client_id();
  if ((task.kind == list_clients ? !id.starts_with(task.subject) : id != task.subject) ||
      (task.identity && *task.identity != session.name.identity())) {
    return;
  }
  if (task.kind == list_clients) {
    result_.rows.push_back(client_summary(session, core_).str());
  } else if (task.kind == describe_client && result_.count++ < details_max) {
    result_.rows.push_back(client_detail(session, core_).str());
  } else if (task.kind == delete_session || (task.kind == disconnect_client && session.connection != nullptr)) {
    ++result_.count;
    const SessionId session_id = session.id;
    if (session.connection != nullptr) {
      core_.disconnector.reject(*session.connection, by_management);
    }
    if (Session* const left = core_.sessions.find(session_id); left != nullptr && task.kind == delete_session) {
      core_.sessions.end(*left);
    }
  }
}

void AdminTaskRunner::review(Session& session) {
  core_.sessions.withdraw_forbidden(session);
  if (session.connection == nullptr) {
    if (session.will != nullptr &&
        core_.authenticator.bars(session.actor(), session.will->serial, session.will->issuer)) {
      core_.sessions.drop_will(session);
    }
    return;
  }
  const mqtt::Violation* const objection =
      session.connection->is_link ? nullptr : core_.authenticator.objection_to(*session.connection, session.actor());
  if (objection != nullptr) {
    ++result_.count;
    core_.sessions.drop_will(session);
    core_.disconnector.reject(*session.connection, *objection);
  }
}

// As if a client had, so that subscribers hear of it.
bool AdminTaskRunner::delete_some_retained() {
  msg::ScanPage page = core_.retained.scan({.filter = task_->subject, .cursor = topic_cursor_});
  for (const MessageRef& message : page.messages) {
    if (!message.facts().is_system_message) {
      core_.sys_topics.publish({.topic = message.view().topic, .facts = {.retain = true}});
      ++result_.count;
    }
  }
  topic_cursor_ = std::move(page.cursor);
  return topic_cursor_.empty();
}

}  // namespace ternmq::broker
