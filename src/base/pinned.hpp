// A base for objects that others point at, which therefore neither copy nor move.
#pragma once

namespace ternmq {

struct Pinned {
  Pinned() = default;
  Pinned(const Pinned&) = delete;
  Pinned(Pinned&&) = delete;
  Pinned& operator=(const Pinned&) = delete;
  Pinned& operator=(Pinned&&) = delete;
  ~Pinned() = default;
};

}  // namespace ternmq
