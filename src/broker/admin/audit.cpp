#include "broker/admin/audit.hpp"

#include <nlohmann/json.hpp>
#include "base/text.hpp"
#include "broker/admin/tokenizer.hpp"
#include "broker/state/journal_writer.hpp"
#include "broker/state/shard_context.hpp"

namespace ternmq::broker {
namespace {

constexpr std::size_t audit_entries_max = 5000;
constexpr std::size_t refusals_max = 200;
constexpr std::size_t audited_bytes_max = 256;
constexpr int refusals_in_burst = 20;
constexpr Duration refusal_cost = std::chrono::minutes{1};

// A password's hash stays out of the log.
std::string shown(std::string_view line) {
  const auto words = split_tokens(line);
  const bool has_secret = words && words->size() > 2 && words->front() == "set-account";
  const std::string whole = has_secret ? join_tokens(std::span(*words).first(2)) : std::string(line);
  return whole.size() > audited_bytes_max ? whole.substr(0, audited_bytes_max) + "..." : whole;
}

std::uint64_t last_number_in(const MetadataStore::Entries& entries) {
  return entries.empty() ? 0 : parse_number<std::uint64_t>(entries.rbegin()->first).value_or(0);
}

}  // namespace

Audit::Audit(ShardContext& context, JournalWriter& journal) : context_(context), journal_(journal), log_(context.log) {}

void Audit::note_refusal(const Entry& entry, std::string_view why) {
  unwritten_ = Refusal{entry, std::string(why), unwritten_ ? unwritten_->left_out_before + 1 : 0};
  advance();
}

RunTime Audit::advance() {
  const RunTime now = context_.now.run;
  if (!unwritten_) {
    return never;
  }
  if (constexpr Duration credit = (refusals_in_burst - 1) * refusal_cost; refusals_paid_until_ > now + credit) {
    return refusals_paid_until_ - credit;
  }
  refusals_paid_until_ = std::max(refusals_paid_until_, now) + refusal_cost;
  const auto& [entry, why, left_out] = *unwritten_;
  write(MetadataStore::Section::refusal, entry,
        left_out == 0 ? "refused: " + why : fmt::format("refused: {} ({} more refusals were left out)", why, left_out));
  unwritten_.reset();
  return never;
}

void Audit::note_log_level(std::string_view identity, std::string_view address, std::string_view level) {
  level_changes_.warn(context_.now.run, [&] {
    return fmt::format("audit: {} at {} set the log's level to {}", quote(identity), address, level);
  });
}

// A stored entry is six tokens: time, sequence number, identity, address, outcome and command.
void Audit::write(MetadataStore::Section section, const Entry& entry, std::string_view outcome) {
  using enum MetadataStore::Section;
  MetadataStore& metadata = context_.shared.metadata;
  const std::string command = shown(entry.line);
  log_.print(LogLevel::warning, "audit: {} at {}, command {} {}: {}", quote(entry.identity), entry.address,
             entry.sequence, quote(command), outcome);
  const std::uint64_t last = std::max(last_number_in(metadata.all(audit)), last_number_in(metadata.all(refusal)));
  metadata.put(journal_, section, fmt::format("{:020}", last + 1),
               join_tokens(Tokens{to_iso_time(context_.now.stored()), fmt::format("{}", entry.sequence), entry.identity,
                                  entry.address, std::string(outcome.substr(0, audited_bytes_max)), command}));
  if (metadata.all(section).size() > (section == audit ? audit_entries_max : refusals_max)) {
    metadata.erase(journal_, section, metadata.all(section).begin()->first);
  }
}

Json Audit::latest(std::size_t count) const {
  std::map<std::string_view, std::string_view> merged;
  for (const MetadataStore::Section section : {MetadataStore::Section::audit, MetadataStore::Section::refusal}) {
    const MetadataStore::Entries& entries = context_.shared.metadata.all(section);
    merged.insert(std::prev(entries.end(), static_cast<std::ptrdiff_t>(std::min(count, entries.size()))),
                  entries.end());
  }
  Json rows = Json::array();
  for (const auto& [number, text] : merged) {
    Tokens words = split_tokens(text).value_or(Tokens{});
    words.resize(6);
    rows.push_back(Json{{"time", words[0]},
                        {"sequence", parse_number<std::uint64_t>(words[1]).value_or(0)},
                        {"identity", words[2]},
                        {"address", words[3]},
                        {"command", words[5]},
                        {"outcome", words[4]}});
  }
  return rows;
}

}  // namespace ternmq::broker
