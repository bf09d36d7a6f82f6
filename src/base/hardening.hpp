// Whether this build has its defences against bugs. One without them exists only to measure what they cost.
#pragma once

namespace ternmq {

#ifdef TERNMQ_IS_UNHARDENED
inline constexpr bool is_hardened = false;
#else
inline constexpr bool is_hardened = true;
#endif

}  // namespace ternmq
