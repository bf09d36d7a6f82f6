// Decides which web pages may open a WebSocket. Any page connects with the browser's IP address and client certificate,
// so those do not authenticate the page.
#pragma once
#include <optional>
#include <string>

#include "broker/model/http_request.hpp"
#include "config/model/config.hpp"

namespace ternmq::broker {

// Whether a client can log in there without knowing a password or a token.
[[nodiscard]] bool has_login_without_secret(const config::Listener& listener);

// Whether a browser sent this over plain HTTP to a host name, which another site may have pointed at the broker (DNS
// rebinding).
[[nodiscard]] bool may_be_dns_rebinding(const HttpRequest& request, const config::Listener& listener);

// Mosquitto's `websockets_origin` rejects every origin that it does not list, however the client logs in.
[[nodiscard]] bool is_origin_unlisted(const HttpRequest& request, const config::Listener& listener,
                                      config::Dialect dialect);

// Returns why this origin may not log in without a password or token, and how to allow it. Empty if it may, or if the
// request has no Origin header.
[[nodiscard]] std::optional<std::string> check_web_origin(const HttpRequest& request, const config::Listener& listener,
                                                          config::Dialect dialect);

}  // namespace ternmq::broker
