// Describes a client in JSON, for the console and for events.
#pragma once
#include "base/json.hpp"
#include "broker/model/session.hpp"

namespace ternmq::broker {

struct Core;

std::string to_iso_second(std::int64_t epoch_s);

// Who it is, and where it is connected from.
JsonObject identify(const Session& session, const Core& core);
// With the size of its queue too.
JsonObject sketch(const Session& session, const Core& core);
// With its subscriptions and the head of its queue too.
JsonObject portray(const Session& session, const Core& core);

}  // namespace ternmq::broker
