// A key-value store for management data, such as devices, accounts, revocations and the audit log. Its format is stored
// on disk: see docs/formats.md.
#pragma once
#include <array>
#include <map>
#include <optional>
#include <string>
#include <utility>

#include "platform/store.hpp"

namespace ternmq::broker {

class JournalWriter;

// Each entry is stored as a retained message, under a topic that no client can publish to or receive.
class MetadataStore {
 public:
  enum class Section : std::uint8_t { state, device, serial, account, audit, refusal, identity, certificate, lineage };
  using Entries = std::map<std::string, std::string, std::less<>>;

  static constexpr std::string_view topic_prefix = "$SYS/ternmq-ledger-1/";
  static constexpr std::size_t name_bytes_max = 1024;

  explicit MetadataStore(const StoredState& stored);

  [[nodiscard]] static std::string_view name_of(Section section) { return section_names[std::to_underlying(section)]; }
  // Writes only to the journal, to be read at the next start, so any shard may call it.
  static void store(JournalWriter& journal, Section section, std::string_view name, std::string_view value);

  [[nodiscard]] const Entries& all(Section section) const { return sections_[std::to_underlying(section)]; }
  // Empty if there is none.
  [[nodiscard]] std::string_view find(Section section, std::string_view name) const;

  // The value must not be empty.
  void put(JournalWriter& journal, Section section, std::string_view name, std::string value);
  // Returns whether the entry existed.
  bool erase(JournalWriter& journal, Section section, std::string_view name);

 private:
  static constexpr auto section_names = std::to_array<std::string_view>(
      {"state", "device", "serial", "account", "audit", "refusal", "identity", "certificate", "lineage"});

  void restore(std::string_view path, std::string_view value);

  std::array<Entries, section_names.size()> sections_;
};

}  // namespace ternmq::broker
