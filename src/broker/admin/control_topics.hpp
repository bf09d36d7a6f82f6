// Serves Mosquitto's $CONTROL topics, on which dynamic security is changed. The first shard runs the commands.
#pragma once
#include "base/pinned.hpp"
#include "broker/admin/admin_executor.hpp"

namespace ternmq::broker {

class Disconnector;
class FlowControl;
class Outbound;
class PublishHandler;
class SessionManager;

class ControlTopics : Pinned {
 public:
  ControlTopics(ShardContext& context, FlowControl& flow_control, ShardChannel& channel, Outbound& outbound,
                Disconnector& disconnector, PublishHandler& publish_handler, SessionManager& sessions,
                SysTopics& sys_topics, AdminExecutor& admin_executor)
      : context_(context),
        flow_control_(flow_control),
        channel_(channel),
        outbound_(outbound),
        disconnector_(disconnector),
        publish_handler_(publish_handler),
        sessions_(sessions),
        sys_topics_(sys_topics),
        admin_executor_(admin_executor) {}

  // The client may publish to the topic. It is acknowledged once its changes are on disk and in force.
  void on_request(Connection& connection, const mqtt::Publish& publish);
  void on_shard_message(ShardIndex from, const msg::ControlRequest& request);
  void on_shard_message(ShardIndex from, const msg::ControlReply& message);

 private:
  struct Run;

  void refuse(Connection& connection, const mqtt::Publish& publish, std::string_view why);
  // The steps of a run, in order. The first and the last are slow, and run in the supervisor's job.
  static void execute(Run& run, Crypto& crypto, Supervisor& supervisor);
  void apply(const std::shared_ptr<Run>& run, const OnAnswer& done);
  void respond(const std::shared_ptr<Run>& run, const OnAnswer& done);

  ShardContext& context_;
  FlowControl& flow_control_;
  ShardChannel& channel_;
  Outbound& outbound_;
  Disconnector& disconnector_;
  PublishHandler& publish_handler_;
  SessionManager& sessions_;
  SysTopics& sys_topics_;
  AdminExecutor& admin_executor_;
  std::size_t waiting_ = 0;
};

}  // namespace ternmq::broker
