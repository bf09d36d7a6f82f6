// The broker's Crypto, on OpenSSL.
#pragma once
#include <memory>

#include "platform/crypto.hpp"

namespace ternmq::tls {

class Contexts;

// One for each shard. The contexts must outlive it and its channels.
std::unique_ptr<Crypto> make_crypto(const Contexts& contexts);

}  // namespace ternmq::tls
