#include "broker/admin/admin_task_runner.hpp"

#include <nlohmann/json.hpp>
#include "broker/auth/authenticator.hpp"
#include "broker/auth/dynamic_authorizer.hpp"
#include "broker/bridge/bridges.hpp"
#include "broker/ipc/shard_channel.hpp"
#include "broker/monitor/client_json.hpp"
#include "broker/monitor/sys_topics.hpp"
#include "broker/protocol/disconnector.hpp"
#include "broker/protocol/session_manager.hpp"
#include "broker/routing/retained_store.hpp"
#include "broker/routing/router.hpp"
#include "broker/state/session_table.hpp"
#include "broker/state/shard_context.hpp"

namespace ternmq::broker {
namespace {

using enum AdminTask::Kind;

constexpr std::uint32_t sessions_per_turn = 2048;
constexpr std::size_t rows_max = 500;
constexpr std::size_t details_max = 8;
constexpr mqtt::Violation by_management{mqtt::Reason::administrative_action, "management disconnected it"};

}  // namespace

void AdminTaskRunner::on_shard_message(ShardIndex /*from*/, msg::RunAdminTask& message) {
  task_ = std::move(message.task);
  slot_ = task_->first_slot;
  if (task_->kind == apply_setup) {
    context_.auth_snapshot = task_->auth_snapshot;
    context_.crypto.use_ticket_secrets(context_.auth_snapshot->tickets.secrets);
    if (task_->setup != context_.setup) {
      const SharedSetup old = context_.adopt(task_->setup);
      router_.invalidate_permissions();
      bridges_.apply_config(old->config());
    }
  } else if (task_->kind == apply_dynamic_security) {
    if (task_->dynamic_security != nullptr) {
      context_.config.access.dynamic_security = task_->dynamic_security;
      router_.invalidate_permissions();
    }
    if (task_->concerned.empty() && task_->sought_identities.empty() && !task_->changes_default_access) {
      slot_ = session_table_.capacity();
    }
  }
}

bool AdminTaskRunner::has_work() const { return task_ != nullptr && !channel_.is_congested(); }

void AdminTaskRunner::advance() {
  if (has_work() && (task_->kind == delete_retained ? delete_some_retained() : visit_sessions())) {
    if (std::exchange(task_, nullptr)->kind == delete_session) {
      bridges_.renew_sessions();
    }
    channel_.send(0, msg::AdminTaskDone{std::make_unique<AdminTaskResult>(std::exchange(result_, {}))});
  }
}

bool AdminTaskRunner::visit_sessions() {
  const std::uint32_t end = std::min(slot_ + sessions_per_turn, session_table_.capacity());
  for (; slot_ < end; ++slot_) {
    if (result_.rows.size() == rows_max) {
      result_.next_slot = slot_;
      return true;
    }
    if (Session* const session = session_table_.at(slot_)) {
      visit(*session);
    }
  }
  return slot_ >= session_table_.capacity();
}

void AdminTaskRunner::visit(Session& session) {
  const AdminTask& task = *task_;
  if (task.kind == apply_setup) {
    if (const auto sought = task.sought_identities.find(session.name.identity());
        sought != task.sought_identities.end()) {
      result_.identities.insert(*sought);
    }
    recheck_access(session);
    return;
  }
  if (task.kind == apply_dynamic_security) {
    review_dynamic_user(session);
    return;
  }
  const std::string_view id = session.client_id();
  if ((task.kind == list_clients ? !id.starts_with(task.subject) : id != task.subject) ||
      (task.identity && *task.identity != session.name.identity())) {
    return;
  }
  if (task.kind == list_clients) {
    result_.rows.push_back(client_summary(session, context_));
  } else if (task.kind == describe_client && result_.count++ < details_max) {
    result_.rows.push_back(client_detail(session, context_));
  } else if (task.kind == delete_session || (task.kind == disconnect_client && session.connection != nullptr)) {
    ++result_.count;
    const SessionId session_id = session.id;
    if (session.connection != nullptr) {
      disconnector_.close_with_reason(*session.connection, by_management);
    }
    if (Session* const left = session_table_.find(session_id); left != nullptr && task.kind == delete_session) {
      sessions_.end(*left);
    }
  }
}

void AdminTaskRunner::recheck_access(Session& session) {
  sessions_.withdraw_forbidden(session);
  if (session.connection == nullptr) {
    if (session.will != nullptr &&
        authenticator_.forbids_will(session.actor(), session.will->serial, session.will->issuer)) {
      sessions_.drop_will(session);
    }
    return;
  }
  const mqtt::Violation* const objection = session.connection->is_outbound_bridge
                                               ? nullptr
                                               : authenticator_.revalidate(*session.connection, session.actor());
  if (objection != nullptr) {
    ++result_.count;
    sessions_.drop_will(session);
    disconnector_.close_with_reason(*session.connection, *objection);
  }
}

// As in Mosquitto, a client that the change concerns is disconnected without its will, and may log in again.
void AdminTaskRunner::review_dynamic_user(Session& session) {
  const AdminTask& task = *task_;
  const config::Listener& listener = context_.config.listeners[session.actor().listener];
  if (!listener.dynamic_security) {
    return;
  }
  const std::string_view user = dynamic_user_of(listener, session.name.identity());
  if (session.connection != nullptr && task.sought_identities.contains(user)) {
    result_.addresses.emplace(user, to_string(session.connection->remote.address));
  }
  const bool is_concerned = task.concerned.contains(user);
  if (session.connection == nullptr && is_concerned) {
    recheck_access(session);
  } else if (is_concerned || task.changes_default_access) {
    sessions_.withdraw_forbidden(session);
  }
  if (is_concerned && session.connection != nullptr &&
      (task.asker.shard != context_.self || task.asker.connection != session.connection->id)) {
    sessions_.cancel_will(session);
    disconnector_.close_with_reason(*session.connection, dynamic_security_changed);
  }
}

// Publishes empty retained messages, as a client would, so that subscribers see the deletion.
bool AdminTaskRunner::delete_some_retained() {
  msg::ScanPage page = retained_.scan({.filter = task_->subject, .cursor = topic_cursor_});
  for (const MessageRef& message : page.messages) {
    if (!message.meta().is_system_message) {
      sys_topics_.publish({.topic = message.view().topic, .meta = {.retain = true}});
      ++result_.count;
    }
  }
  topic_cursor_ = std::move(page.cursor);
  return topic_cursor_.empty();
}

}  // namespace ternmq::broker
