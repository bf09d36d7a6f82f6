// The operators' console: questions about a running broker, each with one reply in JSON.
#pragma once
#include "broker/admin/admin_executor.hpp"

namespace ternmq::broker {

// `reply` is called once, at once or later.
void answer_console(Core& core, const Request& request, const OnAnswer& reply);

}  // namespace ternmq::broker
