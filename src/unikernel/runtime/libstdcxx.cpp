// From version 13 on, libstdc++ leaves one function of std::string to its library, which is not linked here.
#include <string>

#if _GLIBCXX_RELEASE >= 13
template void std::basic_string<char>::_M_replace_cold(char*, size_type, const char*, size_type, size_type);
#endif
