#include "broker/state/metadata_store.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "broker/state/journal_writer.hpp"

namespace ternmq::broker {
namespace {

// The name is hex-encoded, so that any name is one valid topic level.
std::string topic_of(MetadataStore::Section section, std::string_view name) {
  return std::string(MetadataStore::topic_prefix).append(MetadataStore::name_of(section)) + '/' +
         to_hex(to_bytes(name));
}

}  // namespace

MetadataStore::MetadataStore(const StoredState& stored) {
  record::Pieces pieces;
  for (const Buffer& chunk : stored.chunks) {
    Bytes rest = chunk.bytes();
    while (const auto raw = record::take(rest)) {
      if (const auto piece = raw->as<record::Piece>()) {
        std::ignore = pieces.add(*piece);
      } else if (const auto retain = raw->as<record::Retain>();
                 retain && retain->content.topic.starts_with(topic_prefix)) {
        restore(retain->content.topic.substr(topic_prefix.size()),
                to_text(pieces.body_of(retain->content).value_or(Bytes{})));
      }
    }
  }
}

void MetadataStore::restore(std::string_view path, std::string_view value) {
  const std::vector<std::string_view> levels = split(path, '/');
  const auto section = std::ranges::find(section_names, levels.front());
  std::vector<std::uint8_t> name(levels.back().size() / 2);
  if (section != section_names.end() && name.size() <= name_bytes_max && parse_hex(levels.back(), name)) {
    sections_[section - section_names.begin()].emplace(to_text(name), value);
  }
}

std::string_view MetadataStore::find(Section section, std::string_view name) const {
  const auto found = all(section).find(name);
  return found == all(section).end() ? std::string_view{} : found->second;
}

void MetadataStore::store(JournalWriter& journal, Section section, std::string_view name, std::string_view value) {
  if (journal.is_on()) {
    const std::string topic = topic_of(section, name);
    journal.write(record::Retain{0, journal.write_pieces({.topic = topic, .payload = to_bytes(value)})});
  }
}

void MetadataStore::put(JournalWriter& journal, Section section, std::string_view name, std::string value) {
  store(journal, section, name, value);
  sections_[std::to_underlying(section)].insert_or_assign(std::string(name), std::move(value));
}

bool MetadataStore::erase(JournalWriter& journal, Section section, std::string_view name) {
  const std::string topic = topic_of(section, name);
  const bool was_there = sections_[std::to_underlying(section)].erase(std::string(name)) != 0;
  if (was_there && journal.is_on()) {
    journal.write(record::Unretain{0, topic});
  }
  return was_there;
}

}  // namespace ternmq::broker
