// Makes and verifies the copy of a backup, wherever its chunks come from. Failures are exceptions.
#pragma once
#include <functional>

#include "ctl/client/console.hpp"
#include "ctl/support/place.hpp"

namespace ternmq::ctl {

// Returns whether the chunk was the last.
using TakeChunk = std::function<bool(Bytes chunk)>;

// Makes the directory `copy` of the chunks that `fetch` hands over, and says so. A failure leaves no directory.
void write_backup(const std::string& copy, const std::string& key_file,
                  const std::function<void(const TakeChunk&)>& fetch);

// Hands over the chunks of the backup that a command to this console has begun.
void fetch_from_console(Console& console, const Reply& begun, const TakeChunk& take);

// Reads all of a copy.
void verify_backup(Place& copy);

}  // namespace ternmq::ctl
