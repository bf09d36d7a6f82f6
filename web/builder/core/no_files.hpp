// toml++ cannot be built without std::ifstream, which libc++ leaves out for WebAssembly. This one opens nothing.
#pragma once
#include <istream>

template <>
class std::basic_ifstream<char> : public std::istream {  // NOLINT(bugprone-std-namespace-modification)
 public:
  basic_ifstream() : std::istream(nullptr) {}
  void open(const std::string& /*path*/, openmode /*mode*/) { setstate(failbit); }
  [[nodiscard]] bool is_open() const { return good(); }
};
