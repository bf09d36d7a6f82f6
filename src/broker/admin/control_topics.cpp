#include "broker/admin/control_topics.hpp"

#include "base/text.hpp"
#include "broker/auth/dynamic_authorizer.hpp"
#include "broker/delivery/outbound.hpp"
#include "broker/ipc/shard_channel.hpp"
#include "broker/model/reserved_topics.hpp"
#include "broker/monitor/sys_topics.hpp"
#include "broker/protocol/disconnector.hpp"
#include "broker/protocol/publish_handler.hpp"
#include "broker/protocol/session_manager.hpp"
#include "broker/state/flow_control.hpp"
#include "broker/state/shard_context.hpp"
#include "config/dynsec/control_commands.hpp"
#include "config/dynsec/security_file.hpp"

namespace ternmq::broker {
namespace {

constexpr std::size_t control_requests_max = 256;
constexpr std::size_t control_request_bytes_max = 8 * mib;

}  // namespace

struct ControlTopics::Run {
  std::shared_ptr<const ControlRequest> request;
  std::string file;
  std::shared_ptr<const config::dynsec::Snapshot> before;
  std::shared_ptr<const config::dynsec::Snapshot> after;  // Null if nothing has changed.
  config::dynsec::Result result;
  std::string failure;
  std::multimap<std::string, std::string> addresses;
  bool concerns_asker = false;
  std::string response;
};

void ControlTopics::on_request(Connection& connection, const mqtt::Publish& publish) {
  const config::Listener& listener = context_.listener_of(connection);
  if (publish.topic != dynamic_security_topic || context_.config.access.dynamic_security == nullptr ||
      !(listener.dynamic_security || listener.is_control)) {
    refuse(connection, publish, "endpoint not available");
  } else if (publish.payload.size() > control_request_bytes_max) {
    refuse(connection, publish, "a request may have at most " + to_size_text(control_request_bytes_max));
  } else if (waiting_ == control_requests_max) {
    refuse(connection, publish, "too many requests are waiting; try again");
  } else {
    ++waiting_;
    FlowControl::hold(connection);
    const std::string_view user = dynamic_user_of(listener, connection.session->actor().identity);
    channel_.send(0, msg::ControlRequest{std::make_shared<const ControlRequest>(
                         ControlRequest{context_.self, connection.id, std::string(user), describe(connection),
                                        publish.qos, publish.id, std::string(to_text(publish.payload))})});
  }
}

void ControlTopics::refuse(Connection& connection, const mqtt::Publish& publish, std::string_view why) {
  context_.warn([&] { return fmt::format("{} sent to {}: {}", describe(connection), quote(publish.topic), why); });
  if (const std::string topic = fmt::format("{}/response", publish.topic); topic.size() <= UINT16_MAX) {
    outbound_.send_direct(connection, {.topic = topic, .payload = to_bytes(to_json_text({{"error", why}}))});
  }
  publish_handler_.acknowledge_request(connection, publish.qos, publish.id,
                                       mqtt::Reason::implementation_specific_error);
}

void ControlTopics::on_shard_message(ShardIndex /*from*/, const msg::ControlRequest& request) {
  admin_executor_.add_job([this, request](const OnAnswer& done) {
    const config::Access& access = context_.config.access;
    const auto run = std::make_shared<Run>(Run{request.request, access.dynamic_security_file, access.dynamic_security});
    admin_executor_.run_off_shard([run, &crypto = context_.crypto,
                                   &supervisor = context_.shared.supervisor] { execute(*run, crypto, supervisor); },
                                  [this, run, done] { apply(run, done); });
  });
}

void ControlTopics::execute(Run& run, Crypto& crypto, Supervisor& supervisor) {
  using namespace config::dynsec;
  run.result = run_commands(run.before->data(), run.request->text,
                            [&](std::string_view password) { return crypto.hash_new_password(to_bytes(password)); });
  if (!run.result.changed) {
    return;
  }
  const std::string text = write_file(*run.result.changed);
  const auto saved = text.size() <= file_bytes_max
                         ? supervisor.replace_file(run.file, text)
                         : std::unexpected("the file would be larger than " + to_size_text(file_bytes_max));
  if (saved) {
    run.after = std::make_shared<const Snapshot>(std::move(*run.result.changed));
  } else {
    run.failure = "nothing was changed: " + saved.error();
    run.result.fail(run.failure);
  }
}

void ControlTopics::apply(const std::shared_ptr<Run>& run, const OnAnswer& done) {
  const ControlRequest& request = *run->request;
  config::dynsec::Result& result = run->result;
  if (!run->failure.empty()) {
    context_.log.print(LogLevel::error, "dynamic security: {}", run->failure);
  }
  for (const std::string& change : result.changes) {
    context_.log.print(LogLevel::info, "dynamic security: {}, by {} as {}", change, request.description,
                       quote(request.user));
  }
  run->concerns_asker = result.concerned.contains(request.user);
  admin_executor_.run_task({.kind = AdminTask::Kind::apply_dynamic_security,
                            .sought_identities = std::move(result.shown),
                            .dynamic_security = run->after,
                            .concerned = std::move(result.concerned),
                            .changes_default_access = result.changes_default_access,
                            .asker = {request.shard, request.asker}},
                           context_.everyone, [this, run, done](AdminTaskResult found) {
                             run->addresses = std::move(found.addresses);
                             respond(run, done);
                           });
}

void ControlTopics::respond(const std::shared_ptr<Run>& run, const OnAnswer& done) {
  const auto write_response = [run] {
    run->response = run->result.finish(run->addresses);
    run->before.reset();  // Freeing a large fleet's accounts would stall a shard.
  };
  admin_executor_.run_off_shard(write_response, [this, run, done] {
    channel_.send(run->request->shard,
                  msg::ControlReply{std::make_unique<ControlReply>(ControlReply{
                      run->request, std::move(run->response), run->concerns_asker, !run->failure.empty()})});
    done(Json::object());
  });
}

// The asker is closed last, if the change concerns it, so that it gets the response.
void ControlTopics::on_shard_message(ShardIndex /*from*/, const msg::ControlReply& message) {
  const auto& [request, response, concerns_asker, has_failed] = *message.reply;
  --waiting_;
  sys_topics_.publish({.topic = dynamic_security_response_topic, .payload = to_bytes(response)});
  Connection* const connection = context_.connections.find(request->asker);
  if (connection == nullptr || connection->phase != Phase::connected) {
    return;
  }
  flow_control_.release(*connection);
  publish_handler_.acknowledge_request(*connection, request->qos, request->packet_id,
                                       has_failed ? mqtt::Reason::unspecified_error : mqtt::Reason::success);
  if (concerns_asker && context_.listener_of(*connection).dynamic_security) {
    sessions_.cancel_will(*connection->session);
    disconnector_.close_with_reason(*connection, dynamic_security_changed);
  }
}

}  // namespace ternmq::broker
