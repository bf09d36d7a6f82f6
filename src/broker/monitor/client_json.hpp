// Describes a client in JSON, for the console and for events.
#pragma once
#include "base/json.hpp"
#include "broker/model/session.hpp"

namespace ternmq::broker {

struct ShardContext;

// Who it is, and where it is connected from.
Json client_identity(const Session& session, const ShardContext& context);
// The identity, plus counts of its subscriptions and queued messages.
Json client_summary(const Session& session, const ShardContext& context);
// The summary, plus its subscriptions and its first queued messages.
Json client_detail(const Session& session, const ShardContext& context);

}  // namespace ternmq::broker
