// Answers the clients that ask for the telemetry log, within their rights.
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
  // Ignores one that it did not ask for.
  void on_reply(const StoreReply& reply);

 private:
  ShardContext& context_;
  FlowControl& flow_control_;
  JournalWriter& journal_;
  Authorizer& authorizer_;
  Outbound& outbound_;
  std::map<std::uint64_t, ConnectionId> askers_;  // By token. Each is held, so that it has one question at a time.
};

}  // namespace ternmq::broker
