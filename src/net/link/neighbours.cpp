#include "net/link/neighbours.hpp"

#include <algorithm>

namespace ternmq::net {
namespace {

constexpr Duration fresh_for = std::chrono::seconds{30};
constexpr Duration first_wait = std::chrono::milliseconds{250};
constexpr int doublings_max = 3;
constexpr int questions_max = 5;

// Needs no key: the table is small, and only machines on the link get into it.
std::uint64_t hash_of(const Ip& address) {
  const auto& words = address.words;
  return (words[0] ^ words[1] ^ words[2] ^ words[3]) * 0x9E37'79B9'7F4A'7C15U >> 32;
}

}  // namespace

void Neighbours::set_gateways(const std::vector<Ip>& addresses, RunTime now) {
  for (const Id<Entry> id : std::exchange(gateways_, {})) {
    Entry& entry = *entries_.find(id);
    entry.is_gateway = false;
    if (std::ranges::find(addresses, entry.address) == addresses.end()) {
      remove(id);
    }
  }
  for (const Ip& address : addresses) {
    Entry* const known = find(address);
    Entry& entry = known != nullptr ? *known : add(address);
    if (!std::exchange(entry.is_gateway, true)) {
      gateways_.push_back(entry.id);
      timers_.set(entry, std::chrono::floor<std::chrono::milliseconds>(now));
    }
  }
}

std::optional<Mac> Neighbours::resolve(const Ip& address, RunTime now) {
  Entry* entry = find(address);
  if (entry == nullptr) {
    entry = &add_host(address);
    ask(*entry, now);
  }
  entry->was_used = true;
  return entry->mac;
}

bool Neighbours::learn(const Ip& address, const Mac& mac, bool concerns_us, RunTime now) {
  Entry* entry = find(address);
  if (entry == nullptr && !concerns_us) {
    return false;
  }
  if (entry == nullptr) {
    entry = &add_host(address);
  }
  const bool was_awaited = !entry->mac;
  entry->mac = mac;
  entry->questions = 0;
  entry->was_used = false;
  timers_.set(*entry, now + fresh_for);
  return was_awaited;
}

void Neighbours::confirm(const Ip& address, const std::optional<Mac>& mac, RunTime now) {
  const Entry* const entry = find(address);
  if (entry != nullptr && entry->mac && (!mac || mac == entry->mac || is_silent(address))) {
    learn(address, mac.value_or(*entry->mac), false, now);
  }
}

bool Neighbours::has_mac_of(const Ip& address) const {
  const Entry* const entry = find(address);
  return entry != nullptr && entry->mac;
}

bool Neighbours::is_silent(const Ip& address) const {
  const Entry* const entry = find(address);
  return entry != nullptr && entry->questions > questions_max;
}

void Neighbours::advance(RunTime now) {
  timers_.expire<Entry>(now, [&](Entry& entry) { on_timer(entry, now); });
}

Neighbours::Entry* Neighbours::find(const Ip& address) const {
  return index_.find(hash_of(address), [&](const Entry& entry) { return entry.address == address; });
}

Neighbours::Entry& Neighbours::add(const Ip& address) {
  Entry& entry = entries_.create(address);
  index_.insert(hash_of(address), entry);
  return entry;
}

Neighbours::Entry& Neighbours::add_host(const Ip& address) {
  if (hosts_.size() == hosts_max) {
    remove(hosts_.pop_front());
  }
  Entry& entry = add(address);
  hosts_.push_back(entry.id);
  return entry;
}

void Neighbours::remove(Id<Entry> id) {
  if (const Entry* const entry = entries_.find(id); entry != nullptr && !entry->is_gateway) {
    index_.erase(hash_of(entry->address), *entry);
    entries_.destroy(id);
  }
}

void Neighbours::ask(Entry& entry, RunTime now) {
  timers_.set(entry, now + first_wait * (1 << std::min<int>(entry.questions, doublings_max)));
  entry.questions = static_cast<std::uint8_t>(std::min(entry.questions + 1, questions_max + 1));
  listener_.ask_for(entry.address);
}

// The cached MAC address stays in use while it is probed again.
void Neighbours::on_timer(Entry& entry, RunTime now) {
  const bool fell_silent = entry.questions == questions_max;
  if (fell_silent) {
    listener_.on_silent(entry.address, entry.is_gateway);
  }
  if (entry.is_gateway || (entry.was_used && !fell_silent)) {
    ask(entry, now);
  } else {
    remove(entry.id);
  }
}

}  // namespace ternmq::net
