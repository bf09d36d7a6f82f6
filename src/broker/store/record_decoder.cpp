#include "broker/store/record_decoder.hpp"

#include <algorithm>

#include "mqtt/properties.hpp"
#include "mqtt/topic.hpp"

namespace ternmq::broker {

std::optional<MessageView> head_of(const record::Content& content, const JournalWriter& journal, RunTime now) {
  constexpr std::size_t packet_head_bytes = 3;  // The topic's length, and that of no properties.
  const std::size_t body_size = content.earlier_size + content.rest.size();
  if (content.properties_size > body_size || content.qos > mqtt::Qos::exactly_once ||
      content.topic.size() > UINT16_MAX || content.author.bytes.size() > record::Author::bytes_max ||
      mqtt::check_topic_name(content.topic) != nullptr ||
      content.topic.size() + body_size + packet_head_bytes > mqtt::varint_max) {
    return std::nullopt;
  }
  return MessageView{.topic = content.topic,
                     .meta = {.published_at = std::min(now, journal.run_time_of(content.published_at)),
                              .expiry_s = content.expires ? std::optional{content.expiry_s} : std::nullopt,
                              .qos = content.qos,
                              .retain = content.retain},
                     .author = content.author.bytes};
}

std::optional<MessageView> view_of(const record::Content& content, record::Pieces& pieces, const JournalWriter& journal,
                                   RunTime now) {
  const std::optional<Bytes> body = pieces.body_of(content);
  std::optional<MessageView> view = head_of(content, journal, now);
  if (!body || !view || !mqtt::are_forwarded_properties(body->first(content.properties_size))) {
    return std::nullopt;
  }
  view->properties = body->first(content.properties_size);
  view->payload = body->subspan(content.properties_size);
  return view;
}

std::optional<Delivery> delivery_of(const record::Entry& entry) {
  const record::Enqueue& queued = entry.queued;
  std::vector<std::uint32_t> ids(queued.subscription_ids.size() / sizeof(std::uint32_t));
  Bytes rest = queued.subscription_ids;
  const auto reads_well = [&](std::uint32_t& id) {
    return fields::read(rest, id) && id != 0 && id <= mqtt::varint_max;
  };
  if (!std::ranges::all_of(ids, reads_well) || queued.qos > mqtt::Qos::exactly_once || queued.entry == 0) {
    return std::nullopt;
  }
  Delivery delivery{.entry = queued.entry, .packet_id = entry.packet_id, .qos = queued.qos, .retain = queued.retain};
  delivery.set_subscription_ids(ids);
  return delivery;
}

}  // namespace ternmq::broker
