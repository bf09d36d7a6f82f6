// The PROXY protocol, versions 1 and 2, in which a load balancer passes on the client's address.
#pragma once
#include <expected>
#include <optional>
#include <string_view>

#include "base/address.hpp"
#include "base/bytes.hpp"

namespace ternmq::broker {

struct ProxyHeader {
  std::size_t size = 0;            // 0 while the header is incomplete.
  std::optional<Endpoint> client;  // Empty for the proxy's own connection, such as a health check.
};

[[nodiscard]] bool starts_proxy_header(Bytes stream);
[[nodiscard]] std::expected<ProxyHeader, std::string_view> parse_proxy_header(Bytes stream);

}  // namespace ternmq::broker
