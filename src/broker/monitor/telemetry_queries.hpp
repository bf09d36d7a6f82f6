// Answers queries of the telemetry log, filtered by each client's access rules.
#pragma once
#include <map>
#include <string_view>

#include "base/pinned.hpp"
#include "broker/model/connection.hpp"

namespace ternmq::broker {

class Authorizer;
class FlowControl;
class JournalWriter;
class Outbound;
struct ShardContext;

// docs/storage.md describes the exchange.
class TelemetryQueries : Pinned {
 public:
  TelemetryQueries(ShardContext& context, FlowControl& flow_control, JournalWriter& journal, Authorizer& authorizer,
                   Outbound& outbound)
      : context_(context),
        flow_control_(flow_control),
        journal_(journal),
        authorizer_(authorizer),
        outbound_(outbound) {}

  void on_request(Connection& connection, std::string_view request);
  // Ignores replies to other parts' queries.
  void on_reply(const StoreReply& reply);

 private:
  ShardContext& context_;
  FlowControl& flow_control_;
  JournalWriter& journal_;
  Authorizer& authorizer_;
  Outbound& outbound_;
  std::map<std::uint64_t, ConnectionId> requesters_;  // By token. Each is held, so it has one query at a time.
};

}  // namespace ternmq::broker
