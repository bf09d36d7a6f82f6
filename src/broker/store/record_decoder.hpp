// Turns stored records into messages and deliveries. They come from the storage worker, so none is trusted.
#pragma once
#include <optional>

#include "broker/model/delivery_queue.hpp"
#include "broker/state/journal_writer.hpp"

namespace ternmq::broker {

// The result borrows from the content or the pieces. Empty if the record is not a valid MQTT message.
[[nodiscard]] std::optional<MessageView> view_of(const record::Content& content, record::Pieces& pieces,
                                                 const JournalWriter& journal, RunTime now);

// The delivery's `message` is left null. Empty if the entry is invalid.
[[nodiscard]] std::optional<Delivery> delivery_of(const record::Entry& entry);
// Like `view_of`, but without the properties and the payload.
[[nodiscard]] std::optional<MessageView> head_of(const record::Content& content, const JournalWriter& journal,
                                                 RunTime now);

}  // namespace ternmq::broker
