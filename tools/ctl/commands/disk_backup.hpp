// Writes a backup to a directory and verifies it, whatever the source of its chunks. Failures are exceptions.
#pragma once
#include <functional>

#include "ctl/client/console.hpp"
#include "ctl/support/store_location.hpp"

namespace ternmq::ctl {

// Returns whether the chunk was the last.
using TakeChunk = std::function<bool(Bytes chunk)>;

// Writes the chunks from `fetch` to the new directory `copy`, and prints the result. A failure leaves no directory.
void write_backup(const std::string& copy, const std::string& key_file,
                  const std::function<void(const TakeChunk&)>& fetch);

// Passes each chunk of a backup to `take`. `begun` is the reply to the command that started the backup.
void fetch_from_console(Console& console, const Reply& begun, const TakeChunk& take);

// Reads the whole backup, and throws if it is damaged.
void verify_backup(StoreLocation& copy);

}  // namespace ternmq::ctl
