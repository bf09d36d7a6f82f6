// Turns what Mosquitto had stored into the journal's records.
#pragma once
#include "config/model/config.hpp"
#include "storage/import/first_journal.hpp"
#include "storage/import/mosquitto_file.hpp"

namespace ternmq::storage {

struct ImportCounts {
  std::uint64_t sessions = 0;
  std::uint64_t subscriptions = 0;
  std::uint64_t queued = 0;  // Includes messages in flight, in both directions.
  std::uint64_t retained = 0;
  std::uint64_t expired = 0;   // Sessions and messages.
  std::uint64_t unusable = 0;  // Records that refer to something missing, or that ternmq would have refused.
  std::uint64_t guessed = 0;   // Sessions for which one of several listeners had to be chosen.
  std::vector<std::string> first_unusable;  // As in: a message on "a/b"
};

ImportCounts write_records(const MosquittoFile& file, const config::Config& config, StoredTime now,
                           FirstJournal& journal);

}  // namespace ternmq::storage
