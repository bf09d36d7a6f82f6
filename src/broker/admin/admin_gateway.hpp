// Takes a client's request to the admin executor on the first shard, and brings the reply back.
#pragma once
#include <map>

#include "base/pinned.hpp"
#include "broker/admin/audit.hpp"
#include "broker/ipc/shard_messages.hpp"

namespace ternmq::broker {

class FlowControl;
class Outbound;
class ShardChannel;
struct ShardContext;

class AdminGateway : Pinned {
 public:
  AdminGateway(ShardContext& context, FlowControl& flow_control, ShardChannel& channel, Outbound& outbound);

  void on_request(Connection& connection, const mqtt::Publish& request);
  void on_shard_message(ShardIndex from, const msg::Reply& reply);

 private:
  struct ReturnAddress {
    std::string topic;
    Buffer properties;
  };

  void reply(Connection& connection, const ReturnAddress& address, std::string_view json);

  ShardContext& context_;
  FlowControl& flow_control_;
  ShardChannel& channel_;
  Outbound& outbound_;
  // By connection id. Each connection is held until its reply, so it has one request at a time.
  std::map<std::uint64_t, ReturnAddress> requesters_;
  AuditLog audit_log_;
  ThrottledLog refusals_{audit_log_};
};

}  // namespace ternmq::broker
