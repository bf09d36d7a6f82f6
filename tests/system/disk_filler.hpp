// Fills the store with records of its own, as other clients would, and deletes them again.
#pragma once
#include <fmt/core.h>

#include "broker/state/metadata_store.hpp"
#include "platform/store.hpp"

namespace ternmq::simulation {

// They are retained messages in a section of the ledger that no broker reads, so no client sees them. They come from a
// shard past the last.
class DiskFiller {
 public:
  [[nodiscard]] bool is_wanted() const { return is_wanted_; }
  void want(bool is_wanted) {
    is_wanted_ = is_wanted;
    is_deleted_ = false;
  }
  // A power cut may have undone the deletions.
  void on_start() { is_deleted_ = false; }

  // Before each step of storage. Adds a record whenever the store is healthy.
  void feed(Store& store, ShardIndex shard) {
    Buffer records;
    if (is_wanted_ && store.health() == StoreHealth::well) {
      const std::vector<std::uint8_t> payload(100 * kib);
      record::append(records, record::Retain{0, {.topic = topic_of(count_++), .rest = payload}});
    } else if (!is_wanted_ && !std::exchange(is_deleted_, true)) {
      for (unsigned number = 0; number < count_; ++number) {
        record::append(records, record::Unretain{0, topic_of(number)});
      }
    }
    if (!records.empty()) {
      store.submit(
          std::make_unique<StoreBatch>(StoreBatch{.shard = shard, .is_awaited = true, .state = std::move(records)}));
    }
  }

  [[nodiscard]] static bool has(std::string_view topic) { return topic.contains("/ballast/"); }

 private:
  static std::string topic_of(unsigned number) {
    return fmt::format("{}ballast/{}", broker::MetadataStore::topic_prefix, number);
  }

  unsigned count_ = 0;
  bool is_wanted_ = false;
  bool is_deleted_ = false;
};

}  // namespace ternmq::simulation
