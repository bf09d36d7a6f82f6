#include "broker/auth/web_origin.hpp"

#include <fmt/core.h>

#include "config/validate/bridge_rules.hpp"
#include "config/validate/origin.hpp"

namespace ternmq::broker {
namespace {

// The normalised host part of HOST or HOST:PORT. Empty if the text is neither.
std::string host_named_by(std::string_view authority) {
  const auto place = config::with_port(to_lower(authority), 1);
  return place ? config::host_in(*place) : "";
}

bool is_loopback_name(std::string_view host) {
  if (const auto address = parse_address(host)) {
    return address->is_v4() ? address->bytes[12] == 127 : address == parse_address("::1");
  }
  return host == "localhost" || host.ends_with(".localhost");  // RFC 6761, 6.3
}

// From version 2 on, Paho sends the broker's own address as an http origin. No browser capitalises its headers this way
// or omits User-Agent, and a page can change neither.
bool is_from_paho_for_python(const HttpRequest& request) {
  return request.has_exact_header("Sec-WebSocket-Key") && request.has_exact_header("Sec-Websocket-Version") &&
         request.values("user-agent").empty();
}

// Anyone can make their own domain resolve to the broker, so a host name counts only if TLS has authenticated it.
bool is_of_same_host(std::string_view origin, const std::string& host, const HttpRequest& request,
                     const config::Listener& listener) {
  const std::vector<std::string_view> asked = request.values("host");
  if (asked.size() != 1 || host_named_by(asked.front()) != host) {
    return false;
  }
  // A browser lets an https page open only wss, so a proxy in front of a plain listener has shown a certificate.
  return parse_address(host) || listener.transport == config::Transport::tls || origin.starts_with("https:") ||
         is_from_paho_for_python(request);
}

bool lists(const config::Listener& listener, std::string_view origin) {
  return std::ranges::count(listener.origins, origin) != 0;
}

bool admits_origin(std::string_view written, const HttpRequest& request, const config::Listener& listener) {
  if (lists(listener, config::any_origin) || written.starts_with("ws://") || written.starts_with("wss://")) {
    return true;  // No page has such a scheme.
  }
  // It fails for "null", which any site can send from a sandboxed frame.
  const auto origin = config::parse_origin(written);
  if (!origin) {
    return false;
  }
  const std::string host = host_named_by(std::string_view(*origin).substr(origin->find("//") + 2));
  return lists(listener, *origin) || is_loopback_name(host) || is_of_same_host(*origin, host, request, listener);
}

}  // namespace

bool has_login_without_secret(const config::Listener& listener) {
  return listener.login == config::Login::password ? listener.allow_anonymous : listener.login != config::Login::jwt;
}

// Accept-Language identifies a browser: a page cannot remove it, and metrics scrapers do not send it. A page cannot add
// Sec-Fetch-Mode either, which a browser sends only to loopback or over https, such as to a TLS proxy in front of the
// broker.
bool may_be_dns_rebinding(const HttpRequest& request, const config::Listener& listener) {
  return listener.transport != config::Transport::tls && !request.values("accept-language").empty() &&
         request.values("sec-fetch-mode").empty() &&
         std::ranges::any_of(request.values("host"), [](std::string_view authority) {
           const std::string host = host_named_by(authority);
           return !parse_address(host) && !is_loopback_name(host);
         });
}

bool is_origin_unlisted(const HttpRequest& request, const config::Listener& listener, config::Dialect dialect) {
  return dialect == config::Dialect::mosquitto && !listener.origins.empty() && !lists(listener, config::any_origin) &&
         std::ranges::any_of(request.values("origin"), [&](std::string_view it) {
           return !lists(listener, config::parse_origin(it).value_or(""));
         });
}

std::optional<std::string> check_web_origin(const HttpRequest& request, const config::Listener& listener,
                                            config::Dialect dialect) {
  for (const std::string_view origin : request.values("origin")) {
    if (!admits_origin(origin, request, listener)) {
      const std::string entry = config::parse_origin(origin).value_or(std::string(config::any_origin));
      const std::string line = dialect == config::Dialect::mosquitto ? "websockets_origin " + entry
                                                                     : fmt::format("origins = [{}]", quote(entry));
      return fmt::format("its origin {} may not log in without a password; to admit {}, give the listener {}",
                         quote(origin), entry == config::any_origin ? "every origin" : "it", line);
    }
  }
  return std::nullopt;
}

}  // namespace ternmq::broker
