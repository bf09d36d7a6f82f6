#include "tls/channel/ticket.hpp"

#include <algorithm>

#include "base/bytes.hpp"

namespace ternmq::tls {
namespace {

// Numbers are in native byte order, since ticket keys do not outlive the process.
template <typename T>
void put(std::string& out, T value) {
  out.append(reinterpret_cast<const char*>(&value), sizeof(value));
}

void put_text(std::string& out, std::string_view text) {
  put(out, static_cast<std::uint32_t>(text.size()));
  out.append(text);
}

template <typename T>
bool take(std::string_view& in, T& value) {
  if (in.size() < sizeof(value)) {
    return false;
  }
  in.copy(reinterpret_cast<char*>(&value), sizeof(value));
  in.remove_prefix(sizeof(value));
  return true;
}

bool take_text(std::string_view& in, std::string& text) {
  std::uint32_t size = 0;
  if (!take(in, size) || in.size() < size) {
    return false;
  }
  text = in.substr(0, size);
  in.remove_prefix(size);
  return true;
}

struct Element {
  MutableBytes whole;
  MutableBytes content;
  int tag = 0;
  int tag_class = 0;
};

std::optional<Element> first_element(MutableBytes der) {
  Element element;
  const std::uint8_t* content = der.data();
  long size = 0;
  constexpr int malformed = 0x80;
  if ((ASN1_get_object(&content, &size, &element.tag, &element.tag_class, std::ssize(der)) & malformed) != 0) {
    return std::nullopt;
  }
  element.whole = der.first(content - der.data() + size);
  element.content = element.whole.last(size);
  return element;
}

// Removes the certificate from the encoded session, in place, and returns the result. Empty if there is no certificate.
Bytes cut_certificate(MutableBytes der) {
  constexpr int peer_tag = 3;
  const auto session = first_element(der);
  for (MutableBytes rest = session ? session->content : MutableBytes(); !rest.empty();) {
    const auto field = first_element(rest);
    if (!field) {
      break;
    }
    rest = rest.subspan(field->whole.size());
    if (field->tag_class == V_ASN1_CONTEXT_SPECIFIC && field->tag == peer_tag) {
      std::ranges::copy(rest, field->whole.begin());
      const MutableBytes kept = session->content.first(session->content.size() - field->whole.size());
      const int size = static_cast<int>(kept.size());
      const int whole_size = ASN1_object_size(1, size, V_ASN1_SEQUENCE);
      std::uint8_t* const start = kept.data() - (whole_size - size);
      std::uint8_t* header = start;
      ASN1_put_object(&header, 1, size, V_ASN1_SEQUENCE, V_ASN1_UNIVERSAL);
      return {start, static_cast<std::size_t>(whole_size)};
    }
  }
  return {};
}

// libssl has no call for this, but it can load a session over an existing one.
bool drop_certificate(SSL_SESSION* session) {
  std::uint8_t* der = nullptr;
  const int size = i2d_SSL_SESSION(session, &der);
  if (size <= 0) {
    return false;
  }
  const Bytes rest = cut_certificate({der, static_cast<std::size_t>(size)});
  const std::uint8_t* start = rest.data();
  const bool is_whole = rest.empty() || d2i_SSL_SESSION(&session, &start, std::ssize(rest)) != nullptr;
  OPENSSL_clear_free(der, size);
  return is_whole;
}

}  // namespace

bool write_stamp(SSL_SESSION& session, const Stamp& stamp) {
  std::string data;
  put(data, stamp.end.time_since_epoch().count());
  put_text(data, stamp.identity);
  put_text(data, stamp.serial);
  put(data, stamp.lineage.anchor);
  put(data, stamp.lineage.issuer);
  put(data, static_cast<std::uint8_t>(stamp.lineage.intermediates.size()));
  for (const Digest intermediate : stamp.lineage.intermediates) {
    put(data, intermediate);
  }
  for (const std::string& unit : stamp.units) {
    put_text(data, unit);
  }
  return (SSL_SESSION_get0_peer(&session) == nullptr || drop_certificate(&session)) &&
         SSL_SESSION_set1_ticket_appdata(&session, data.data(), data.size()) == 1;
}

std::optional<Stamp> read_stamp(SSL_SESSION& session) {
  void* data = nullptr;
  std::size_t size = 0;
  SSL_SESSION_get0_ticket_appdata(&session, &data, &size);
  std::string_view in(static_cast<const char*>(data), size);
  WallTime::rep end_s = 0;
  Stamp stamp;
  std::uint8_t intermediates = 0;
  bool is_whole = take(in, end_s) && take_text(in, stamp.identity) && take_text(in, stamp.serial) &&
                  take(in, stamp.lineage.anchor) && take(in, stamp.lineage.issuer) && take(in, intermediates);
  while (is_whole && stamp.lineage.intermediates.size() < intermediates) {
    is_whole = take(in, stamp.lineage.intermediates.emplace_back());
  }
  while (is_whole && !in.empty()) {
    is_whole = take_text(in, stamp.units.emplace_back());
  }
  stamp.end = WallTime(WallTime::duration(end_s));
  return is_whole ? std::optional(std::move(stamp)) : std::nullopt;
}

}  // namespace ternmq::tls
