#include "broker/delivery/holds.hpp"

#include "broker/delivery/backpressure.hpp"
#include "broker/delivery/fanout.hpp"
#include "broker/delivery/shared_groups.hpp"
#include "broker/ipc/shard_channel.hpp"
#include "broker/routing/router.hpp"
#include "broker/state/flow_control.hpp"
#include "broker/state/shard_context.hpp"
#include "mqtt/reader.hpp"

namespace ternmq::broker {
namespace {

constexpr std::size_t probed_topics_max = 64;
// Whoever got a publisher's message this recently counts as its recipient.
constexpr auto recipient_memory = std::chrono::seconds{10};

}  // namespace

Holds::Hold* Holds::find(ConnectionId connection) {
  const auto found = holds_.find(connection.slot);
  return found != holds_.end() && found->second.connection == connection ? &found->second : nullptr;
}

bool Holds::someone_keeps_up(Publisher publisher, const Route& route) {
  const Connection* const own =
      publisher.shard == context_.self ? context_.connections.find(publisher.connection) : nullptr;
  const auto any_recipient = [&](auto is_it) {
    const Session* const session = own != nullptr ? own->session : nullptr;
    return std::ranges::any_of(route.targets,
                               [&](const Target& it) { return it.takes_from(session) && is_it({it.session}); }) ||
           std::ranges::any_of(route.groups, [&](Group* it) { return is_it({.group = it}); });
  };
  return any_recipient([](Recipient it) { return Backpressure::keeps_up(it); }) || any_recipient([&](Recipient it) {
           Backpressure::note_held(it, publisher);
           return false;
         });
}

void Holds::request(const Publication& publication, const Route& route) {
  const Publisher publisher = publication.publisher;
  if (someone_keeps_up(publisher, route)) {
    return;
  }
  msg::HoldRequest request{publisher.connection, std::string(publication.message.topic)};
  if (publisher.shard == context_.self) {  // At once, or the rest of its input would get through.
    on_shard_message(context_.self, request);
  } else {
    channel_.send(publisher.shard, std::move(request), Lane::control);
  }
}

void Holds::on_shard_message(ShardIndex /*from*/, const msg::HoldRequest& request) {
  Connection* const connection = context_.connections.find(request.connection);
  if (connection == nullptr) {
    return;
  }
  if (find(request.connection) == nullptr) {
    holds_.erase(request.connection.slot);  // Any entry in this slot is for a closed connection.
    Hold& hold = holds_[request.connection.slot];
    hold.connection = request.connection;
    timers_.set(hold, context_.now.run + std::chrono::milliseconds{context_.limits.hold_budget_ms});
    FlowControl::hold(*connection);
    has_new_holds_ = true;
  }
  add_topic(*find(request.connection), request.topic);
}

void Holds::note_waiting(const Connection& connection, const mqtt::Frame& frame) {
  Hold* const hold = find(connection.id);
  if (hold != nullptr && frame.type() == mqtt::PacketType::publish && !connection.is_outbound_bridge) {
    mqtt::Reader body(frame.body());
    const std::string_view topic = to_text(body.take(body.u16()));
    if (connection.is_mounted) {
      add_topic(*hold, context_.listener_of(connection).mount_point + std::string(topic));
    } else {
      add_topic(*hold, topic);
    }
  }
}

void Holds::add_topic(Hold& hold, std::string_view topic) {
  if (hold.topics.size() < probed_topics_max && std::ranges::find(hold.topics, topic) == hold.topics.end()) {
    if (hold.probed == hold.topics.size()) {
      to_probe_.push_back(hold.connection);
    }
    hold.topics.emplace_back(topic);
  }
}

// Takes the publishers' recent topics from the router's cache, so that publishing does no extra work to track them.
void Holds::add_recent_topics() {
  router_.for_each_cached([&](const Route& route) {
    if (Hold* const hold = route.used_at + recipient_memory > context_.now.run ? find(route.permitted) : nullptr) {
      add_topic(*hold, route.topic);
    }
  });
}

// An earlier hold may have left packets waiting.
void Holds::add_waiting_topics(const Hold& hold) {
  const Connection* const connection = context_.connections.find(hold.connection);
  Bytes rest = connection != nullptr && connection->io_buffers != nullptr
                   ? connection->io_buffers->deferred_input.bytes()
                   : Bytes{};
  while (hold.topics.size() < probed_topics_max) {
    const auto frame = mqtt::next_frame(rest, SIZE_MAX);
    if (!frame || frame->empty()) {
      break;
    }
    note_waiting(*connection, *frame);
    rest = rest.subspan(frame->whole.size());
  }
}

void Holds::send_probes(Hold& hold) {
  if (hold.probed == 0) {
    add_waiting_topics(hold);
  }
  for (; hold.probed < hold.topics.size(); ++hold.probed) {
    const msg::HoldProbe probe{hold.connection, hold.topics[hold.probed]};
    if (const auto route = router_.route(probe.topic)) {
      if (someone_keeps_up({context_.self, hold.connection}, **route)) {
        end({context_.self, hold.connection});
        return;
      }
      (*route)->other_shards.for_each([&](ShardIndex shard) { channel_.send(shard, probe, Lane::control); });
    }
  }
}

void Holds::on_shard_message(ShardIndex from, const msg::HoldProbe& probe) {
  const auto route = router_.route(probe.topic);
  if (route && someone_keeps_up({from, probe.connection}, **route)) {
    end({from, probe.connection});
  }
}

void Holds::end(Publisher publisher) {
  if (publisher.shard != context_.self) {
    channel_.send(publisher.shard, msg::HoldEnd{publisher.connection}, Lane::control);
  } else if (find(publisher.connection) != nullptr) {
    holds_.erase(publisher.connection.slot);
    flow_control_.release(publisher.connection);
  }
}

void Holds::on_shard_message(ShardIndex /*from*/, const msg::HoldEnd& end) {
  Holds::end({context_.self, end.connection});
}

void Holds::advance() {
  timers_.expire<Hold>(context_.now.run, [&](const Hold& hold) { end({context_.self, hold.connection}); });
  if (std::exchange(has_new_holds_, false)) {
    add_recent_topics();
  }
  for (const ConnectionId connection : to_probe_) {
    if (Hold* const hold = find(connection)) {
      send_probes(*hold);
    }
  }
  to_probe_.clear();
}

RunTime Holds::next_deadline() const { return to_probe_.empty() ? timers_.next_deadline() : context_.now.run; }

}  // namespace ternmq::broker
