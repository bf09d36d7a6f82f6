// Turns what storage says into messages and deliveries. It comes from the worker, so none of it is trusted.
#pragma once
#include <optional>

#include "broker/model/delivery_queue.hpp"
#include "broker/state/journal_writer.hpp"

namespace ternmq::broker {

// It borrows from the content or the pieces. Nothing if no client could have sent such a message.
[[nodiscard]] std::optional<MessageView> view_of(const record::Content& content, record::Pieces& pieces,
                                                 const JournalWriter& journal, RunTime now);

// Without its message.
[[nodiscard]] std::optional<Delivery> delivery_of(const record::Entry& entry);
// Without its properties and payload.
[[nodiscard]] std::optional<MessageView> head_of(const record::Content& content, const JournalWriter& journal,
                                                 RunTime now);

}  // namespace ternmq::broker
