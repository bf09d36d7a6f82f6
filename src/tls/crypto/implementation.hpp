// A provider's own functions for an algorithm (see provider-base(7)), which spare a caller EVP's work around them.
#pragma once
#include <openssl/core_dispatch.h>
#include <openssl/provider.h>

#include <span>
#include <string_view>

namespace ternmq::tls {

// The provider must stay loaded for as long as these are used.
inline std::span<const OSSL_ALGORITHM> algorithms_of(const OSSL_PROVIDER& provider, int operation) {
  int is_transient = 0;
  const OSSL_ALGORITHM* const all = OSSL_PROVIDER_query_operation(&provider, operation, &is_transient);
  std::size_t count = 0;
  while (all != nullptr && all[count].algorithm_names != nullptr) {
    ++count;
  }
  return {all, count};
}

inline std::string_view first_name(const OSSL_ALGORITHM& algorithm) {
  const std::string_view names = algorithm.algorithm_names;
  return names.substr(0, names.find(':'));
}

// Null if the provider has no algorithm whose first name this is.
inline const OSSL_DISPATCH* find_implementation(const OSSL_PROVIDER& provider, int operation, std::string_view name) {
  for (const OSSL_ALGORITHM& algorithm : algorithms_of(provider, operation)) {
    if (first_name(algorithm) == name) {
      return algorithm.implementation;
    }
  }
  return nullptr;
}

// Returns whether the implementation, which may be null, has that function.
template <typename Function>
bool find_function(const OSSL_DISPATCH* implementation, int id, Function*& found) {
  for (; implementation != nullptr && implementation->function_id != 0; ++implementation) {
    if (implementation->function_id == id) {
      found = reinterpret_cast<Function*>(implementation->function);
      return true;
    }
  }
  return false;
}

template <typename Function>
OSSL_DISPATCH dispatch_entry(int id, Function* function) {
  return {id, reinterpret_cast<void (*)()>(function)};
}

}  // namespace ternmq::tls
