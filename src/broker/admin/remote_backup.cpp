#include "broker/admin/remote_backup.hpp"

#include "base/base64.hpp"
#include "base/text.hpp"
#include "broker/state/journal_writer.hpp"
#include "broker/state/shard_context.hpp"

namespace ternmq::broker {

RemoteBackup::Result RemoteBackup::begin(std::string_view identity) {
  if (!journal_.is_on()) {
    return std::unexpected("this broker has no storage, and so nothing to back up");
  }
  if (token_ != 0) {
    return std::unexpected("another backup is being sent; try again when it has ended");
  }
  if (id_ != 0) {
    std::ignore = journal_.ask(query::Backup{.id = std::exchange(id_, 0), .ends = true});
  }
  std::array<std::uint8_t, 16> random{};
  context_.crypto.fill_random(random);
  ticket_ = to_hex(random);
  identity_ = identity;
  chunk_.reset();
  token_ = journal_.ask(query::Backup{});
  return Json{{"ticket", ticket_}};
}

void RemoteBackup::fetch(std::string_view identity, std::string_view ticket, std::function<void(Result)> reply) {
  if (ticket_.empty() || identity != identity_ || ticket != ticket_ || (!chunk_ && token_ == 0 && id_ == 0)) {
    reply(std::unexpected("no backup has that ticket: it has ended, or a later one has taken its place"));
  } else if (waiting_) {
    reply(std::unexpected("an earlier request for a chunk is still waiting"));
  } else if (chunk_) {
    reply(*std::exchange(chunk_, {}));
  } else {
    waiting_ = std::move(reply);
    token_ = token_ != 0 ? token_ : journal_.ask(query::Backup{id_});
  }
}

void RemoteBackup::on_store_reply(const StoreReply& reply) {
  if (token_ == 0 || reply.token != token_) {
    return;
  }
  token_ = 0;
  id_ = reply.next;
  const Bytes bytes = reply.records.bytes();
  if (reply.failed) {
    chunk_ = std::unexpected(
        std::string(bytes.empty() ? "the backup failed with a storage error; the log says why" : to_text(bytes)));
  } else {
    chunk_.emplace(Json{{"chunk", encode_base64(bytes)}, {"more", id_ != 0}});
  }
  if (waiting_) {
    std::exchange(waiting_, {})(*std::exchange(chunk_, {}));
  }
}

}  // namespace ternmq::broker
