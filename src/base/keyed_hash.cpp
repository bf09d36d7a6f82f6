#include "base/keyed_hash.hpp"

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace ternmq {

std::uint64_t KeyedHash::operator()(std::string_view text) const {
  return XXH3_64bits_withSecret(text.data(), text.size(), key.data(), key.size());
}

}  // namespace ternmq
