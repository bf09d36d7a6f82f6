// The retained messages whose topics this shard owns.
#pragma once
#include <map>
#include <string>
#include <string_view>

#include "broker/letters.hpp"
#include "broker/part.hpp"

namespace ternmq::broker {

class RetainedStore : public Part {
 public:
  using Part::Part;

  struct Entry : Timer {
    const std::string* topic = nullptr;
    MessageRef message;  // Null for a recent deletion, which is remembered so that a late, older message stays out.
    std::uint64_t version = 0;
    bool is_on_disk = false;
  };

  // An empty payload deletes.
  void store(const MessageRef& message, record::MessageId stored_as, bool must_be_kept);
  // Any shard can tell this much. A message that is not sure to fit may still replace another, which only the topic's
  // owner knows.
  [[nodiscard]] bool has_room_for_new(std::size_t bytes) const;
  [[nodiscard]] bool has_room_for(std::string_view topic, std::size_t bytes) const;
  void on_letter(ShardIndex from, const letter::RoomRequest& request);
  void restore(MessageRef message);
  // A bounded page. The request carries the cursor, so a scan leaves no state here.
  [[nodiscard]] letter::ScanPage scan(const letter::ScanRequest& request);
  void on_letter(ShardIndex from, const letter::ScanRequest& request);
  void on_timer(Entry& entry);

 private:
  // Sorts level by level, so that each subtree is one range that a scan can skip.
  struct TopicOrder {
    using is_transparent = void;
    bool operator()(std::string_view a, std::string_view b) const;
  };
  using Entries = std::map<std::string, Entry, TopicOrder>;

  void write_to_journal(Entry& entry, record::MessageId stored_as);
  [[nodiscard]] bool take_quota(const MessageRef& message, bool must_be_kept);
  void clear(Entry& entry);
  void erase(Entries::iterator entry);

  Entries entries_;
  std::size_t deletions_ = 0;
};

}  // namespace ternmq::broker
