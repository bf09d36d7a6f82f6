// The records that the broker writes to its journal, and those that storage returns. This is a disk format: see
// docs/formats.md. A record takes effect atomically, and every prefix of the journal is a state that the broker can
// start from. A record that names an owner, entry or message that does not exist changes nothing.
#pragma once
#include <algorithm>
#include <optional>

#include "base/buffer.hpp"
#include "base/fields.hpp"
#include "base/time.hpp"
#include "mqtt/types.hpp"

// A record takes effect whole or not at all, and every prefix of the journal is a state that the broker can start
// from. One that names an owner, entry or message that does not exist changes nothing.
namespace ternmq::record {

// An id is never 0, is never used for two purposes, and is below 2^62.
using OwnerId = std::uint64_t;  // A session or a shared group.
using MessageId = std::uint64_t;
using BodyId = std::uint64_t;
using EntryId = std::uint64_t;  // A message in one owner's queue. Ids increase in queue order.

inline constexpr std::size_t header_bytes = 5;  // The kind, and the size of the fields.
inline constexpr std::size_t bytes_max = 256 * kib;
inline constexpr std::size_t piece_bytes_max = 128 * kib;
inline constexpr std::size_t subscription_ids_max = 8192;

enum class Kind : std::uint8_t {
  session = 1,
  disconnected = 2,
  group = 3,
  end = 4,
  subscribe = 5,
  unsubscribe = 6,
  scanned = 7,
  will = 8,
  will_gone = 9,
  piece = 10,
  message = 11,
  routed = 12,
  enqueue = 13,
  transfer_from_group = 14,
  sent = 15,
  released = 16,
  dequeue = 17,
  received = 18,
  completed = 19,
  retain = 20,
  unretain = 21,
  append = 22,
  staged_piece = 23,
  use_staged = 24,
  drop_staged = 25,
  telemetry = 64,
  telemetry_piece = 65,
  body = 128,
  entry = 129,
  backlog = 130,
  delivered_to = 131,
};

// The client that published a retained message, as access rules see it.
struct Author {
  static constexpr std::size_t bytes_max = 8 + 2 * std::size_t{UINT16_MAX};

  std::uint16_t port = 0;  // Of its listener, or 0 for a bridge.
  std::uint8_t role = 0;
  bool has_certificate = false;
  std::string_view identity;
  fields::Rest client_id;
  static auto fields(auto& it) { return std::tie(it.port, it.role, it.has_certificate, it.identity, it.client_id); }

  // The result lasts as long as the buffer stays unchanged.
  [[nodiscard]] Bytes encode(Buffer& buffer) const {
    buffer.drop_back(buffer.size());
    fields::write(buffer.extend(fields::size_of(*this)), *this);
    return buffer.bytes();
  }
};

// A message's body is its forwarded properties and then its payload.
struct Content {
  std::string_view topic;
  StoredTime published_at = 0;
  bool expires = false;
  std::uint32_t expiry_s = 0;
  mqtt::Qos qos{};
  bool retain = false;
  std::uint32_t properties_size = 0;
  std::uint32_t earlier_size = 0;  // Bytes of the body in the `Piece` records just before this record.
  Bytes rest;                      // At most `piece_bytes_max`.
  fields::Rest author;             // An `Author`, or empty. It has no length, so `Content` must be last in its record.
  static auto fields(auto& it) {
    return std::tie(it.topic, it.published_at, it.expires, it.expiry_s, it.qos, it.retain, it.properties_size,
                    it.earlier_size, it.rest, it.author);
  }
};

// Part of a large body. A power cut can leave pieces without their record; a piece at offset 0, or any other record,
// discards them.
struct Piece {
  static constexpr Kind kind = Kind::piece;
  std::uint32_t offset = 0;
  Bytes bytes;
  static auto fields(auto& it) { return std::tie(it.offset, it.bytes); }
};

// The longest piece that starts at this offset.
inline Bytes piece_at(Bytes bytes, std::size_t offset) {
  return bytes.subspan(offset, std::min(bytes.size() - offset, piece_bytes_max));
}

// Puts the body in `content`, or else writes it to `journal` in pieces, which the content's record must follow at once.
// `content` needs its author by now, and may borrow from `scratch`.
void write_body(Content& content, Bytes properties, Bytes payload, Buffer& scratch, auto& journal) {
  content.properties_size = static_cast<std::uint32_t>(properties.size());
  if (properties.size() + payload.size() + content.author.bytes.size() > piece_bytes_max) {
    for (const Bytes part : {properties, payload}) {
      for (std::size_t offset = 0; offset < part.size(); offset += piece_bytes_max) {
        const Piece piece{content.earlier_size, piece_at(part, offset)};
        journal.write(piece);
        content.earlier_size += static_cast<std::uint32_t>(piece.bytes.size());
      }
    }
  } else if (properties.empty()) {
    content.rest = payload;
  } else {
    scratch.drop_back(scratch.size());
    scratch.append(properties);
    scratch.append(payload);
    content.rest = scratch.bytes();
  }
}

// A piece of a body that is written ahead of its record, with any other records in between. A restart discards a body
// that has not been used.
struct StagedPiece {
  static constexpr Kind kind = Kind::staged_piece;
  BodyId body = 0;
  Piece piece;
  static auto fields(auto& it) { return std::tie(it.body, it.piece); }
};

template <Kind Which>
struct AboutBody {
  static constexpr Kind kind = Which;
  BodyId body = 0;
  static auto fields(auto& it) { return std::tie(it.body); }
};
using UseStaged = AboutBody<Kind::use_staged>;    // Inserts the body's pieces here. A body can be used once.
using DropStaged = AboutBody<Kind::drop_staged>;  // Discards the body, or with 0 all staged bodies.

// Creates a session, or replaces these fields of an existing one.
struct Session {
  static constexpr Kind kind = Kind::session;
  OwnerId owner = 0;
  std::string_view key;
  std::string_view identity;
  std::uint8_t role = 0;
  bool has_certificate = false;
  std::uint16_t port = 0;  // Of the listener whose access rules apply to it.
  std::uint32_t expiry_s = 0;
  StoredTime left_at = 0;  // 0 while it is connected.
  // A record of format 1 ends here, and reads with these empty.
  std::string_view listener;  // That listener's addresses or path. Opaque to storage.
  std::uint64_t serial = 0;   // Digests of the client's certificate.
  std::uint64_t issuer = 0;
  static auto fields_of_format_1(auto& it) {
    return std::tie(it.owner, it.key, it.identity, it.role, it.has_certificate, it.port, it.expiry_s, it.left_at);
  }
  static auto fields(auto& it) {
    return std::tuple_cat(fields_of_format_1(it), std::tie(it.listener, it.serial, it.issuer));
  }
};

// The session's client has disconnected. Replaces the session's `expiry_s` and `left_at`.
struct Disconnected {
  static constexpr Kind kind = Kind::disconnected;
  OwnerId owner = 0;
  std::uint32_t expiry_s = 0;
  StoredTime left_at = 0;
  static auto fields(auto& it) { return std::tie(it.owner, it.expiry_s, it.left_at); }
};

struct Group {
  static constexpr Kind kind = Kind::group;
  OwnerId owner = 0;
  std::string_view name;
  static auto fields(auto& it) { return std::tie(it.owner, it.name); }
};

template <Kind Which>
struct AboutOwner {
  static constexpr Kind kind = Which;
  OwnerId owner = 0;
  static auto fields(auto& it) { return std::tie(it.owner); }
};
using End = AboutOwner<Kind::end>;          // Deletes the session or group, with its subscriptions, will and queue.
using Scanned = AboutOwner<Kind::scanned>;  // Clears `awaits_retained` in all its subscriptions.
using WillGone = AboutOwner<Kind::will_gone>;

// Creates or replaces the subscription.
struct Subscribe {
  static constexpr Kind kind = Kind::subscribe;
  OwnerId owner = 0;
  std::string_view filter;
  mqtt::Qos qos{};
  bool no_local = false;
  bool retain_as_published = false;
  std::uint32_t identifier = 0;
  bool awaits_retained = false;
  static auto fields(auto& it) {
    return std::tie(it.owner, it.filter, it.qos, it.no_local, it.retain_as_published, it.identifier,
                    it.awaits_retained);
  }
};

struct Unsubscribe {
  static constexpr Kind kind = Kind::unsubscribe;
  OwnerId owner = 0;
  std::string_view filter;
  static auto fields(auto& it) { return std::tie(it.owner, it.filter); }
};

// Sets or replaces the session's will.
struct Will {
  static constexpr Kind kind = Kind::will;
  OwnerId owner = 0;
  std::uint32_t delay_s = 0;
  Content content;
  static auto fields(auto& it) { return std::tie(it.owner, it.delay_s, it.content); }
};

enum class Purpose : std::uint8_t {
  publication,
  will,  // Also deletes the publisher's stored will.
  copy,  // For owners that the publisher's shard did not know of. It is never routed again.
};

// Kept until it is routed and no entry refers to it. Until it is routed, storage also remembers which owners got an
// entry for it.
struct Message {
  static constexpr Kind kind = Kind::message;
  MessageId id = 0;
  OwnerId publisher = 0;       // 0 for a session that is not stored.
  mqtt::PacketId packet_id{};  // If not 0, this record also acts as the publisher's `Received`.
  Purpose purpose{};
  Content content;
  static auto fields(auto& it) { return std::tie(it.id, it.publisher, it.packet_id, it.purpose, it.content); }
};

// Every recipient of the `count` messages first, first + step and so on has an entry for them.
struct Routed {
  static constexpr Kind kind = Kind::routed;
  MessageId first = 0;
  std::uint32_t count = 0;
  std::uint32_t step = 0;
  static auto fields(auto& it) { return std::tie(it.first, it.count, it.step); }
};

struct Enqueue {
  static constexpr Kind kind = Kind::enqueue;
  OwnerId owner = 0;
  EntryId entry = 0;
  MessageId message = 0;
  std::uint32_t size = 0;  // Of the topic and the body.
  std::uint32_t payload_size = 0;
  StoredTime expires_at = 0;  // 0 for never.
  mqtt::Qos qos{};
  bool retain = false;
  Bytes subscription_ids;  // 32 bits each.
  static auto fields(auto& it) {
    return std::tie(it.owner, it.entry, it.message, it.size, it.payload_size, it.expires_at, it.qos, it.retain,
                    it.subscription_ids);
  }
};

// Entries that the broker does not keep in memory, encoded as in packed_entries.hpp. Each counts as an `Enqueue`,
// unless an earlier `Append` gave its owner an entry with the same or a higher id. Different owners can use the same
// entry id.
struct Append {
  static constexpr Kind kind = Kind::append;
  Bytes entries;
  static auto fields(auto& it) { return std::tie(it.entries); }
};

template <Kind Which>
struct AboutEntry {
  static constexpr Kind kind = Which;
  OwnerId owner = 0;
  EntryId entry = 0;
  static auto fields(auto& it) { return std::tie(it.owner, it.entry); }
};
using Released = AboutEntry<Kind::released>;  // PUBREC came: the entry stays, and no longer refers to its message.
using Dequeue = AboutEntry<Kind::dequeue>;    // Removes the entry.

// Moves a QoS 2 message from a shared group's queue to a member's, atomically.
struct TransferFromGroup {
  static constexpr Kind kind = Kind::transfer_from_group;
  Enqueue member_entry;
  Dequeue group_entry;
  static auto fields(auto& it) { return std::tie(it.member_entry, it.group_entry); }
};

// Marks the entry as in flight. A packet id of 0 marks it as no longer in flight.
struct Sent {
  static constexpr Kind kind = Kind::sent;
  OwnerId owner = 0;
  EntryId entry = 0;
  mqtt::PacketId packet_id{};
  static auto fields(auto& it) { return std::tie(it.owner, it.entry, it.packet_id); }
};

template <Kind Which>
struct AboutPacket {
  static constexpr Kind kind = Which;
  OwnerId owner = 0;
  mqtt::PacketId packet_id{};
  static auto fields(auto& it) { return std::tie(it.owner, it.packet_id); }
};
using Received = AboutPacket<Kind::received>;  // A client's QoS 2 message awaits PUBREL.
using Completed = AboutPacket<Kind::completed>;

// In `Retain` and `Unretain`, a nonzero `message` counts as delivered to owner 0, which stands for the retained store.
struct Retain {
  static constexpr Kind kind = Kind::retain;
  MessageId message = 0;
  Content content;
  static auto fields(auto& it) { return std::tie(it.message, it.content); }
};

// An empty topic removes nothing.
struct Unretain {
  static constexpr Kind kind = Kind::unretain;
  MessageId message = 0;
  std::string_view topic;
  static auto fields(auto& it) { return std::tie(it.message, it.topic); }
};

// The telemetry log holds only this record and `TelemetryPiece`.
struct TelemetryRecord {
  static constexpr Kind kind = Kind::telemetry;
  StoredTime at = 0;
  mqtt::Qos qos{};
  bool retain = false;
  std::uint32_t payload_size = 0;  // Bytes past `piece_bytes_max` follow in pieces, unless a crash lost them.
  std::string_view topic;
  Bytes payload;
  static auto fields(auto& it) { return std::tie(it.at, it.qos, it.retain, it.payload_size, it.topic, it.payload); }
};

// Repeats the time and topic of its `TelemetryRecord`, so that a query selects both or neither.
struct TelemetryPiece {
  static constexpr Kind kind = Kind::telemetry_piece;
  StoredTime at = 0;
  std::string_view topic;
  std::uint32_t offset = 0;
  Bytes bytes;
  static auto fields(auto& it) { return std::tie(it.at, it.topic, it.offset, it.bytes); }
};

// The records below appear only in what storage returns.

// Comes before the entries that refer to it.
struct Body {
  static constexpr Kind kind = Kind::body;
  MessageId id = 0;
  Content content;
  static auto fields(auto& it) { return std::tie(it.id, it.content); }
};

struct Entry {
  static constexpr Kind kind = Kind::entry;
  Enqueue queued;              // Its message is 0 once it is released.
  mqtt::PacketId packet_id{};  // 0 unless it is in flight.
  static auto fields(auto& it) { return std::tie(it.queued, it.packet_id); }
};

// Totals for some of an owner's entries that are not in flight. An owner's `Backlog` records together cover all such
// entries.
struct Backlog {
  static constexpr Kind kind = Kind::backlog;
  OwnerId owner = 0;
  std::uint64_t count = 0;
  std::uint64_t size = 0;
  std::uint64_t payload_size = 0;
  StoredTime first_expiry = 0;  // 0 for none. It may be too early.
  static auto fields(auto& it) { return std::tie(it.owner, it.count, it.size, it.payload_size, it.first_expiry); }
};

// The owner has, or had, an entry for this unrouted message.
struct DeliveredTo {
  static constexpr Kind kind = Kind::delivered_to;
  MessageId message = 0;
  OwnerId owner = 0;
  static auto fields(auto& it) { return std::tie(it.message, it.owner); }
};

template <typename Record>
void append(Buffer& out, const Record& record) {
  const std::size_t size = fields::size_of(record);
  std::uint8_t* const at = out.extend(header_bytes + size);
  fields::write(fields::write(fields::write(at, Record::kind), static_cast<std::uint32_t>(size)), record);
}

// A record whose fields are not read yet. It borrows its bytes.
struct Raw {
  Kind kind{};
  Bytes body;
  static auto fields(auto& it) { return std::tie(it.kind, it.body); }

  // Empty unless the body is exactly one record of this type.
  template <typename Record>
  [[nodiscard]] std::optional<Record> as() const {
    std::optional<Record> record(std::in_place);
    if constexpr (requires { Record::fields_of_format_1(*record); }) {
      if (kind == Record::kind && fills(Record::fields_of_format_1(*record))) {
        return record;
      }
    }
    if (kind != Record::kind || !fills(std::tie(*record))) {
      record.reset();
    }
    return record;
  }

  // Whether the body is exactly these fields.
  template <typename... Fields>
  [[nodiscard]] bool fills(std::tuple<Fields&...> all) const {
    Bytes rest = body;
    return std::apply([&](auto&... each) { return (fields::read(rest, each) && ...); }, all) && rest.empty();
  }
};

// Appends a telemetry record to `out`, if it is well formed and `wants` accepts its time and topic.
void append_telemetry_if(Buffer& out, const Raw& raw, const auto& wants) {
  const auto offer = [&](const auto& record) {
    if (record && wants(record->at, record->topic)) {
      append(out, *record);
    }
  };
  offer(raw.as<TelemetryRecord>());
  offer(raw.as<TelemetryPiece>());
}

// Reassembles a body from its pieces.
class Pieces {
 public:
  // False if the piece does not continue the previous one.
  [[nodiscard]] bool add(const Piece& piece) {
    if (piece.offset == 0) {
      body_.clear();
    }
    const bool follows = piece.offset == body_.size() && body_.size() + piece.bytes.size() <= mqtt::varint_max;
    if (follows) {
      body_.append(piece.bytes);
    }
    return follows;
  }

  // Valid until the next call. Nothing if the pieces are not this content's.
  [[nodiscard]] std::optional<Bytes> body_of(const Content& content) {
    if (content.earlier_size == 0) {
      body_.clear();
      return content.rest;
    }
    return add({content.earlier_size, content.rest}) ? std::optional{body_.bytes()} : std::nullopt;
  }

 private:
  Buffer body_;
};

// Takes the first record off `records`. Empty if it is truncated or too large.
inline std::optional<Raw> take(Bytes& records) {
  Raw raw;
  return fields::read(records, raw) && raw.body.size() <= bytes_max - header_bytes ? std::optional{raw} : std::nullopt;
}

}  // namespace ternmq::record
