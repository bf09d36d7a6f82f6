#include "broker/monitor/telemetry.hpp"

#include <algorithm>

#include "broker/core.hpp"

namespace ternmq::broker {
namespace {

// Each costs the maintenance task a bounded read.
constexpr std::size_t askers_max = 16;

// "FROM TO CURSOR FILTER"
std::optional<query::History> parse_request(std::string_view text) {
  query::History request;
  for (std::uint64_t* const number : {&request.from, &request.to, &request.cursor}) {
    const std::size_t end = text.find(' ');
    const auto value = parse_number<std::uint64_t>(text.substr(0, end));
    if (!value || end == std::string_view::npos) {
      return std::nullopt;
    }
    *number = *value;
    text.remove_prefix(end + 1);
  }
  if (text.size() > UINT16_MAX || mqtt::check_topic_filter(text) != nullptr) {
    return std::nullopt;
  }
  request.filter = text;
  return request;
}

}  // namespace

// A mosquitto.conf asks for no log.
Telemetry::Telemetry(Core& core) : Part(core) {
  if (core.journal.is_on() && core.config.dialect == config::Dialect::ternmq) {
    filters_ = core.config.telemetry.filters;
  }
}

bool Telemetry::logs(std::string_view topic) const {
  return std::ranges::any_of(filters_, [&](std::string_view filter) { return mqtt::covers(filter, topic); });
}

void Telemetry::add(const MessageView& message) {
  if (!core_.journal.takes_more()) [[unlikely]] {
    core_.drops.record(DropReason::not_stored, {}, message.topic);
    return;
  }
  const Bytes payload = message.payload;
  const auto piece_at = [&](std::size_t offset) {
    return payload.subspan(offset, std::min(payload.size() - offset, record::piece_bytes_max));
  };
  core_.journal.write(record::Reading{.at = core_.now.stored(),
                                      .qos = message.facts.qos,
                                      .retain = message.facts.retain,
                                      .payload_size = static_cast<std::uint32_t>(payload.size()),
                                      .topic = message.topic,
                                      .payload = piece_at(0)});
  for (std::uint32_t offset = record::piece_bytes_max; offset < payload.size(); offset += record::piece_bytes_max) {
    core_.journal.write(record::ReadingPiece{core_.now.stored(), message.topic, offset, piece_at(offset)});
  }
}

void Telemetry::on_request(Connection& connection, std::string_view request) {
  const auto refuse = [&](std::string_view why) {
    core_.outbound.tell(connection, {.topic = error_topic, .payload = to_bytes(why)});
  };
  auto question = parse_request(request);
  if (!question) {
    refuse("a request is FROM TO CURSOR FILTER: three whole numbers and a topic filter");
  } else if (!core_.authorizer.may_subscribe(connection.session->actor(), question->filter)) {
    refuse("no rule lets this client subscribe to that filter");
  } else if (!core_.journal.is_on()) {
    refuse("this broker has no storage, and so no telemetry log");
  } else if (askers_.size() >= askers_max) {
    refuse("too many clients are reading the log; try again");
  } else {
    askers_.emplace(core_.journal.ask(std::move(*question)), connection.id);
    Inbound::hold(connection);
  }
}

void Telemetry::on_reply(const StoreReply& reply) {
  const auto asker = askers_.extract(reply.token);
  Connection* const connection = asker ? core_.connections.find(asker.mapped()) : nullptr;
  if (connection == nullptr || connection->phase != Phase::connected) {
    return;
  }
  core_.inbound.release(*connection);
  if (reply.failed) {
    core_.outbound.tell(
        *connection,
        {.topic = error_topic, .payload = to_bytes("storage cannot read the log now; the broker's log says why")});
    return;
  }
  Buffer page(&core_.pool);
  fields::write(fields::write(page.extend(2 * sizeof(std::uint64_t)), reply.next), reply.damaged_bytes);
  Bytes rest = reply.records.bytes();
  while (const auto raw = record::take(rest)) {
    record::append_reading_if(page, *raw, [&](StoredTime /*at*/, std::string_view topic) {
      return core_.authorizer.may_receive(connection->session->actor(), topic);
    });
  }
  core_.outbound.tell(*connection, {.topic = page_topic, .payload = page.bytes()});
}

}  // namespace ternmq::broker
