#include "broker/delivery/large_bodies.hpp"

#include <algorithm>

#include "broker/state/journal_writer.hpp"
#include "broker/state/shard_context.hpp"
#include "broker/store/record_decoder.hpp"
#include "mqtt/properties.hpp"

namespace ternmq::broker {

MessageRef LargeBodies::share(record::MessageId id, const MessageView& message) {
  if (!whole_.contains(id)) {
    forget_unused();
  }
  return whole_.try_emplace(id, message, nullptr).first->second;
}

MessageRef LargeBodies::find(record::MessageId id) const {
  const auto found = whole_.find(id);
  return found != whole_.end() ? found->second : MessageRef{};
}

bool LargeBodies::begin_reading(const record::Body& body, BatchSeq needs) {
  const record::Content& content = body.content;
  const auto head = head_of(content, journal_, context_.now.run);
  if (head && !readings_.contains(body.id)) {
    forget_unused();
    const MessageRef message(*head, content.properties_size, content.earlier_size + content.rest.size());
    copy_bytes(message.body().subspan(content.earlier_size).data(), content.rest);
    readings_[body.id] = {message, 0, content.earlier_size, needs, journal_.ask(query::Pieces{body.id}, needs)};
  }
  return head.has_value();
}

record::MessageId LargeBodies::message_of(const StoreReply& reply) const {
  const auto found = std::ranges::find(readings_, reply.token, [](const auto& it) { return it.second.token; });
  return found != readings_.end() ? found->first : 0;
}

bool LargeBodies::continue_reading(record::MessageId id, Bytes records) {
  Reading& reading = readings_.find(id)->second;
  const std::uint32_t before = reading.filled;
  while (const auto raw = record::take(records)) {
    const auto piece = raw->as<record::Piece>();
    if (!piece || piece->offset != reading.filled || piece->bytes.size() > reading.piece_bytes - reading.filled) {
      break;
    }
    copy_bytes(reading.message.body().subspan(reading.filled).data(), piece->bytes);
    reading.filled += static_cast<std::uint32_t>(piece->bytes.size());
  }
  if (reading.filled != before && reading.filled < reading.piece_bytes) {
    reading.token = journal_.ask(query::Pieces{id, reading.filled}, reading.needs);
    return true;
  }
  if (reading.filled == reading.piece_bytes && mqtt::are_forwarded_properties(reading.message.view().properties)) {
    whole_[id] = std::move(reading.message);
  }
  end_reading(id);
  return false;
}

void LargeBodies::forget_unused() {
  std::erase_if(whole_, [](const auto& it) { return it.second.is_last(); });
}

}  // namespace ternmq::broker
