// Sends a backup in chunks to the identity that started it. It runs on the first shard only.
#pragma once
#include <expected>
#include <functional>
#include <nlohmann/json.hpp>
#include <optional>

#include "base/json.hpp"
#include "base/pinned.hpp"
#include "platform/store.hpp"

namespace ternmq::broker {

class JournalWriter;
struct ShardContext;

// Fetching chunks is not a job of the admin executor, so a slow disk or receiver delays no other command.
class RemoteBackup : Pinned {
 public:
  using Result = std::expected<Json, std::string>;
  RemoteBackup(ShardContext& context, JournalWriter& journal) : context_(context), journal_(journal) {}

  // The result has the ticket. It replaces an earlier backup, whose receiver may be gone.
  [[nodiscard]] Result begin(std::string_view identity);
  // `reply` is called once, perhaps later.
  void fetch(std::string_view identity, std::string_view ticket, std::function<void(Result)> reply);
  void on_store_reply(const StoreReply& reply);

 private:
  ShardContext& context_;
  JournalWriter& journal_;
  std::string identity_;
  std::string ticket_;           // Empty unless a backup is under way.
  std::uint64_t id_ = 0;         // Storage's id for the backup, while more chunks remain.
  std::uint64_t token_ = 0;      // Identifies the pending storage query.
  std::optional<Result> chunk_;  // Read from storage, but not fetched yet.
  std::function<void(Result)> waiting_;
};

}  // namespace ternmq::broker
