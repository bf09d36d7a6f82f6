// The broker's Crypto, on OpenSSL.
#pragma once
#include <memory>

#include "platform/crypto.hpp"

namespace ternmq::tls {

class Contexts;

// One for each shard. The contexts must outlive it and its channels.
// A handshake needs some 50 KiB. A machine that can run out of memory says through `has_room` whether one may begin.
std::unique_ptr<Crypto> make_crypto(const Contexts& contexts, bool (*has_room)() = nullptr);

}  // namespace ternmq::tls
