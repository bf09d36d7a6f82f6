// The tables of messages and entries. Most are gone again within moments, so they wait in memory until they must not.
#pragma once
#include <map>
#include <unordered_set>
#include <vector>

#include "platform/records.hpp"
#include "storage/worker/sql.hpp"

namespace ternmq::storage::worker {

// `pieces` is the key of a body's start in the table of that name, or 0.
class Queues : Pinned {
 public:
  Queues(Sql& sql, std::size_t bytes_max) : sql_(sql), bytes_max_(bytes_max) {}

  void open();
  void set_slice(std::uint64_t bytes) { slice_ = bytes; }
  void set_database_bytes(std::uint64_t bytes) { database_bytes_ = bytes; }

  void add(const record::Message& message, std::uint64_t pieces);
  // False if there is no such unrouted message.
  bool route(record::MessageId id);
  void note_given(record::MessageId id, record::OwnerId owner);
  void add(const record::Enqueue& entry);
  void change(const record::Sent& sent);
  void change(const record::Released& released);
  void change(const record::Finish& finish);
  // Its row in `owners` is gone, which takes care of the entries in memory. Those in the table are left to the sweep.
  void end(record::OwnerId owner);
  [[nodiscard]] bool has_ended_owners() const { return has_ended_owners_; }
  // Returns the work that it did, in rows.
  std::size_t sweep_some();

  void write_out();
  [[nodiscard]] std::size_t bytes() const { return bytes_; }
  // It has its share of memory, or writing it out could change a slice of pages.
  [[nodiscard]] bool is_heavy() const {
    return bytes_ > bytes_max_ || 2 * bytes_ + std::min(scattered_bytes_, database_bytes_) > slice_;
  }

 private:
  struct Message {
    std::string content;
    std::uint64_t pieces = 0;
    std::uint64_t serial = 0;
    record::OwnerId publisher = 0;
    record::Purpose purpose{};
    bool is_routed = false;
    std::uint32_t entries = 0;
    std::vector<record::OwnerId> given;
  };
  struct Entry {
    record::Enqueue queued;  // Without its identifiers.
    std::string subscription_ids;
    mqtt::PacketId packet_id{};
  };
  using Messages = std::unordered_map<record::MessageId, Message>;
  using Entries = std::unordered_map<record::EntryId, Entry>;

  [[nodiscard]] Entries::iterator find(record::OwnerId owner, record::EntryId id);
  void release(record::MessageId id, std::uint64_t size);
  void change_references(record::MessageId id, std::uint64_t size, int by);
  // Releases the message of an entry in the table. False if there is no such entry.
  bool release_stored(record::OwnerId owner, record::EntryId id);
  void drop_if_unused(Messages::iterator message);
  void write_entries();
  void write_messages();

  Sql& sql_;
  std::size_t bytes_max_;
  Messages messages_;
  Entries entries_;
  std::map<record::MessageId, std::int64_t> changed_references_;  // Of messages that are in the table.
  std::uint64_t last_serial_ = 0;
  std::size_t bytes_ = 0;
  std::unordered_set<record::OwnerId> owners_;  // That were given an entry since the last write.
  std::uint64_t scattered_bytes_ = 0;           // The most that writing out changes of pages that exist.
  std::uint64_t database_bytes_ = 0;
  std::uint64_t slice_ = 0;
  bool has_ended_owners_ = false;
};

}  // namespace ternmq::storage::worker
