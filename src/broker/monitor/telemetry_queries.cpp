#include "broker/monitor/telemetry_queries.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "broker/auth/authorizer.hpp"
#include "broker/delivery/outbound.hpp"
#include "broker/model/reserved_topics.hpp"
#include "broker/state/flow_control.hpp"
#include "broker/state/journal_writer.hpp"
#include "broker/state/shard_context.hpp"

namespace ternmq::broker {
namespace {

// Each pending query costs the maintenance task a bounded read.
constexpr std::size_t requesters_max = 16;

// "FROM TO CURSOR FILTER"
std::optional<query::Telemetry> parse_request(std::string_view text) {
  query::Telemetry request;
  for (std::uint64_t* const number : {&request.from, &request.to, &request.cursor}) {
    const std::size_t end = text.find(' ');
    const auto value = parse_number<std::uint64_t>(text.substr(0, end));
    if (!value || end == std::string_view::npos) {
      return std::nullopt;
    }
    *number = *value;
    text.remove_prefix(end + 1);
  }
  if (mqtt::check_topic_filter(text) != nullptr) {
    return std::nullopt;
  }
  request.filter = text;
  return request;
}

}  // namespace

void TelemetryQueries::on_request(Connection& connection, std::string_view request) {
  const auto refuse = [&](std::string_view why) {
    outbound_.send_direct(connection, {.topic = telemetry_error_topic, .payload = to_bytes(why)});
  };
  auto parsed = parse_request(request);
  if (!parsed) {
    refuse("a request is FROM TO CURSOR FILTER: three whole numbers and a topic filter");
  } else if (!authorizer_.may_subscribe(connection.session->actor(), parsed->filter)) {
    refuse("no rule lets this client subscribe to that filter");
  } else if (!journal_.is_on()) {
    refuse("this broker has no storage, and so no telemetry log");
  } else if (requesters_.size() >= requesters_max) {
    refuse("too many clients are reading the log; try again");
  } else {
    requesters_.emplace(journal_.ask(std::move(*parsed)), connection.id);
    FlowControl::hold(connection);
  }
}

void TelemetryQueries::on_reply(const StoreReply& reply) {
  const auto requester = requesters_.extract(reply.token);
  Connection* const connection = requester ? context_.connections.find(requester.mapped()) : nullptr;
  if (connection == nullptr || connection->phase != Phase::connected) {
    return;
  }
  flow_control_.release(*connection);
  if (reply.failed) {
    outbound_.send_direct(*connection,
                          {.topic = telemetry_error_topic,
                           .payload = to_bytes("storage cannot read the log now; the broker's log says why")});
    return;
  }
  Buffer page(&context_.pool);
  fields::write(fields::write(page.extend(2 * sizeof(std::uint64_t)), reply.next), reply.damaged_bytes);
  Bytes rest = reply.records.bytes();
  while (const auto raw = record::take(rest)) {
    record::append_telemetry_if(page, *raw, [&](StoredTime /*at*/, std::string_view topic) {
      return authorizer_.may_receive(connection->session->actor(), topic);
    });
  }
  outbound_.send_direct(*connection, {.topic = telemetry_page_topic, .payload = page.bytes()});
}

}  // namespace ternmq::broker
