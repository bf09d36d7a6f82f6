// Which web pages may open a WebSocket. A browser lends any page its address and its client certificate.
#pragma once
#include <optional>
#include <string>

#include "broker/model/http_request.hpp"
#include "config/model/config.hpp"

namespace ternmq::broker {

// Whether a client can log in there without knowing a password or a token.
[[nodiscard]] bool has_login_without_secret(const config::Listener& listener);

// Whether a browser asks over plain HTTP under a name, which another site may have pointed at the broker.
[[nodiscard]] bool may_be_rebound(const HttpRequest& request, const config::Listener& listener);

// Mosquitto's `websockets_origin` shuts out every other page, whatever its login.
[[nodiscard]] bool is_shut_out_by_list(const HttpRequest& request, const config::Listener& listener,
                                       config::Dialect dialect);

// Why the request's page may not use such a login, and what admits it. Nothing if it may, or if it is from no page.
[[nodiscard]] std::optional<std::string> objection_to_origin(const HttpRequest& request,
                                                             const config::Listener& listener, config::Dialect dialect);

}  // namespace ternmq::broker
