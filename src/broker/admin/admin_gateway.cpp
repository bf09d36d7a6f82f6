#include "broker/admin/admin_gateway.hpp"

#include <bit>

#include "base/text.hpp"
#include "broker/admin/signed_command.hpp"
#include "broker/delivery/outbound.hpp"
#include "broker/ipc/shard_channel.hpp"
#include "broker/state/flow_control.hpp"
#include "broker/state/shard_context.hpp"
#include "mqtt/properties.hpp"
#include "mqtt/writer.hpp"

namespace ternmq::broker {
namespace {

constexpr std::size_t waiting_max = 64;
constexpr std::size_t console_bytes_max = 256 * kib;
constexpr std::size_t command_bytes_max = 8 * mib;

}  // namespace

AdminGateway::AdminGateway(ShardContext& context, FlowControl& flow_control, ShardChannel& channel, Outbound& outbound)
    : context_(context), flow_control_(flow_control), channel_(channel), outbound_(outbound), audit_log_(context.log) {}

void AdminGateway::on_request(Connection& connection, const mqtt::Publish& request) {
  ReturnAddress address{std::string(reply_topic)};
  mqtt::for_each_property(request.properties, [&](mqtt::Property property, Bytes whole) {
    if (property == mqtt::Property::response_topic) {
      address.topic = to_text(whole.subspan(3));
    } else if (property == mqtt::Property::correlation_data) {
      address.properties.append(whole);
    }
  });
  const auto refuse = [&](std::string_view why) {
    reply(connection, address, to_json(std::unexpected(std::string(why))));
  };
  const Actor actor = connection.session->actor();
  const bool is_signed = request.topic == management_topic;
  const bool is_entitled =
      actor.role == config::Role::management || (actor.role == config::Role::operator_role && !is_signed);
  if (!is_entitled) {
    const std::string_view why = is_signed ? "only an identity that is listed under management may send commands"
                                           : "the console needs an operator's certificate or the control socket";
    if (is_signed) {
      refusals_.warn(context_.now.run, [&] { return fmt::format("audit: refused {}: {}", describe(connection), why); });
    } else {
      context_.warn([&] { return fmt::format("refused {}: {}", describe(connection), why); });
    }
    refuse(why);
  } else if (const std::size_t most = is_signed ? command_bytes_max : console_bytes_max;
             request.payload.size() > most) {
    refuse("a request may have at most " + to_size_text(most));
  } else if (requesters_.size() >= waiting_max || connection.is_being_drained) {
    refuse("too many requests are waiting; try again");
  } else {
    requesters_.emplace(std::bit_cast<std::uint64_t>(connection.id), std::move(address));
    FlowControl::hold(connection);
    channel_.send(
        0, msg::AdminRequest{std::make_shared<Request>(Request{.shard = context_.self,
                                                               .asker = connection.id,
                                                               .identity = std::string(actor.identity),
                                                               .remote = connection.remote,
                                                               .is_signed = is_signed,
                                                               .is_local = context_.listener_of(connection).is_control,
                                                               .text = std::string(to_text(request.payload))})});
  }
}

void AdminGateway::on_shard_message(ShardIndex /*from*/, const msg::Reply& reply) {
  const auto asker = requesters_.extract(std::bit_cast<std::uint64_t>(reply.asker));
  Connection* const connection = context_.connections.find(reply.asker);
  if (connection != nullptr && connection->phase == Phase::connected) {
    flow_control_.release(*connection);
    AdminGateway::reply(*connection, asker.mapped(), reply.json);
  }
}

void AdminGateway::reply(Connection& connection, const ReturnAddress& address, std::string_view json) {
  // A reply over the client's Maximum Packet Size would be dropped, and the client would wait forever.
  const std::string instead = to_json(std::unexpected(std::string("the reply is too large")));
  const bool fits =
      json.size() + address.topic.size() + address.properties.size() + 16 <= connection.peer.packet_bytes_max;
  outbound_.send_direct(
      connection,
      {.topic = address.topic, .properties = address.properties.bytes(), .payload = to_bytes(fits ? json : instead)});
}

}  // namespace ternmq::broker
