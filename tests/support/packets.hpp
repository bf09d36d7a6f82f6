// A client's side of the wire format. It shares no code with the broker's, so that a fault cannot cancel itself out.
#pragma once
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace ternmq::test {

// Protocol levels.
inline constexpr int v31 = 3;
inline constexpr int v311 = 4;
inline constexpr int v5 = 5;

std::string u8(unsigned value);
std::string u16(unsigned value);
std::string u32(std::uint32_t value);
std::string varint(std::size_t value);
std::string text(std::string_view value);
std::string packet(unsigned first_byte, const std::string& body);

// One property, by the name that `Received` shows for it. A user property's value is "name:value".
std::string property(std::string_view name, std::uint32_t number);
std::string property(std::string_view name, std::string_view value);

struct Publish {
  std::string topic;
  std::string payload;
  unsigned qos = 0;
  unsigned id = 1;
  bool retain = false;
  bool dup = false;
  std::string properties;
};

struct Connect {
  std::string id;
  bool clean = true;
  unsigned keep_alive_s = 0;
  std::string properties;
  std::optional<Publish> will;
  std::optional<std::string> user;
  std::optional<std::string> password;
};

// Subscription options, beside the QoS.
inline constexpr unsigned no_local = 0x04;
inline constexpr unsigned retain_as_published = 0x08;
inline constexpr unsigned retained_if_new = 0x10;
inline constexpr unsigned no_retained = 0x20;

struct Subscribe {
  std::vector<std::pair<std::string, unsigned>> filters;
  unsigned id = 1;
  std::string properties;
};

struct Unsubscribe {
  std::vector<std::string> filters;
  unsigned id = 1;
};

std::string encode(int version, const Connect& connect);
std::string encode(int version, const Publish& publish);
std::string encode(int version, const Subscribe& subscribe);
std::string encode(int version, const Unsubscribe& unsubscribe);

inline std::string puback(unsigned id, const std::string& rest = "") { return packet(0x40, u16(id) + rest); }
inline std::string pubrec(unsigned id, const std::string& rest = "") { return packet(0x50, u16(id) + rest); }
inline std::string pubrel(unsigned id) { return packet(0x62, u16(id)); }
inline std::string pubcomp(unsigned id) { return packet(0x70, u16(id)); }
inline std::string pingreq() { return packet(0xC0, ""); }
inline std::string disconnect(const std::string& body = "") { return packet(0xE0, body); }

// A packet from the server. `summary` reads like "PUBLISH a/b=42 q1 #7 retain {expiry=5}", "SUBACK #1 0x00" or
// "CONNACK 0x00 present". Only a PUBLISH or an acknowledgement has its properties in it.
struct Received {
  std::string summary;
  std::string properties;
  std::optional<Publish> message;
  unsigned id = 0;
  std::size_t size = 0;
};

// Reads the packet at the start of `bytes`, if it is whole. Throws if it breaks the standard's format.
std::optional<Received> decode(int version, std::string_view bytes);

}  // namespace ternmq::test
