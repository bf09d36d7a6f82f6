// ternmq-ctl telemetry: reads the log page by page, and prints it.
#include <ctime>
#include <nlohmann/json.hpp>

#include "base/base64.hpp"
#include "base/json.hpp"
#include "base/text.hpp"
#include "broker/model/reserved_topics.hpp"
#include "ctl/client/broker_connection.hpp"
#include "ctl/commands/disk_commands.hpp"
#include "ctl/support/store_location.hpp"
#include "ctl/support/terminal.hpp"
#include "daemon/os/process.hpp"
#include "mqtt/topic.hpp"

namespace ternmq::ctl {
namespace {

constexpr std::uint64_t second_us = 1'000'000;

std::optional<StoredTime> parse_time_ago(std::string_view text) {
  constexpr std::string_view units = "smhd";
  constexpr std::array<std::uint64_t, 4> unit_s{1, 60, 3600, 86'400};
  const std::size_t unit = units.find(text.back());
  const auto count = parse_number<std::uint32_t>(text.substr(0, text.size() - 1));
  const StoredTime now = host::read_clocks().stored();
  if (unit == std::string_view::npos || !count) {
    return std::nullopt;
  }
  return now - std::min(now / second_us, *count * unit_s[unit]) * second_us;
}

std::optional<StoredTime> parse_date(const std::string& text) {
  std::tm date{};
  const char* rest = strptime(text.c_str(), "%Y-%m-%d", &date);
  for (const char* const format : {"T%H:%M", " %H:%M", ":%S"}) {
    std::tm longer = date;
    if (const char* const after = rest != nullptr ? strptime(rest, format, &longer) : nullptr) {
      date = longer;
      rest = after;
    }
  }
  std::uint64_t fraction_us = 0;
  if (rest != nullptr && *rest == '.') {
    for (std::uint64_t unit = second_us / 10; std::isdigit(static_cast<unsigned char>(*++rest)) != 0; unit /= 10) {
      fraction_us += unit * static_cast<std::uint64_t>(*rest - '0');
    }
  }
  rest = rest != nullptr && *rest != '\0' ? strptime(rest, "%z", &date) : rest;
  const long offset_s = date.tm_gmtoff;
  const int day = date.tm_mday;
  const std::time_t seconds = timegm(&date) - offset_s;  // timegm turns February 30 into a March date.
  if (rest == nullptr || *rest != '\0' || date.tm_mday != day) {
    return std::nullopt;
  }
  return static_cast<StoredTime>(std::max<std::time_t>(seconds, 0)) * second_us + fraction_us;
}

StoredTime time_of(const std::string& text, StoredTime otherwise) {
  if (text.empty()) {
    return otherwise;
  }
  const auto time = text.contains('-') ? parse_date(text) : parse_time_ago(text);
  if (!time) {
    throw std::runtime_error(quote(text) +
                             " is not a time; write 2026-03-01, 2026-03-01T12:00:00+01:00, or 2h for two "
                             "hours ago (s, m, h or d)");
  }
  return *time;
}

bool is_text(std::string_view payload) {
  std::string flat(payload);
  std::ranges::replace_if(flat, [](char c) { return c == '\n' || c == '\r' || c == '\t'; }, ' ');
  return is_clean_utf8(flat);
}

void print_json(const record::TelemetryRecord& reading) {
  nlohmann::ordered_json line{{"time", to_iso_time(reading.at)},
                              {"topic", reading.topic},
                              {"qos", static_cast<int>(reading.qos)},
                              {"retain", reading.retain}};
  if (is_text(to_text(reading.payload))) {
    line["payload"] = to_text(reading.payload);
  } else {
    line["payload_base64"] = encode_base64(reading.payload);
  }
  if (reading.payload_size != reading.payload.size()) {
    line["cut_from_bytes"] = reading.payload_size;
  }
  fmt::print("{}\n", to_json_text(line));
}

// Whether a spreadsheet would evaluate the text as a formula.
bool looks_like_formula(std::string_view text) {
  const std::string_view start = trim(text).substr(0, 1);
  return start.find_first_of("=@") == 0 ||
         (start.find_first_of("+-") == 0 && trim(text).find_first_not_of("0123456789.eE+-") != std::string_view::npos);
}

std::string csv_cell(std::string_view text) {
  if (text.find_first_of(",\";\r\n\t") == std::string_view::npos) {
    return std::string(text);
  }
  std::string cell = "\"";
  for (const char c : text) {
    cell.append(c == '"' ? 2 : 1, c);
  }
  return cell + '"';
}

void print_csv(const record::TelemetryRecord& reading) {
  const std::string_view payload = to_text(reading.payload);
  const bool is_plain = is_text(payload) && !looks_like_formula(payload);
  const std::string topic = (looks_like_formula(reading.topic) ? "'" : "") + std::string(reading.topic);
  fmt::print("{},{},{},{},{},{},{}\r\n", to_iso_time(reading.at), csv_cell(topic), static_cast<int>(reading.qos),
             reading.retain, reading.payload_size, is_plain ? "text" : "hex",
             is_plain ? csv_cell(payload) : to_hex(reading.payload));
}

// Reassembles payloads that are stored in pieces. Prints each record when it is complete, or truncated if not.
class Printer {
 public:
  explicit Printer(bool is_csv) : is_csv_(is_csv) {}

  void take(const record::Raw& raw) {
    if (const auto reading = raw.as<record::TelemetryRecord>()) {
      finish();
      open_ = reading;
      topic_ = reading->topic;
      payload_ = to_text(reading->payload);
    } else if (const auto piece = raw.as<record::TelemetryPiece>();
               piece && open_ && piece->at == open_->at && piece->topic == topic_ && piece->offset == payload_.size()) {
      payload_ += to_text(piece->bytes);
    }
    if (open_ && payload_.size() >= open_->payload_size) {
      finish();
    }
  }

  void finish() {
    if (auto reading = std::exchange(open_, std::nullopt)) {
      reading->topic = topic_;
      reading->payload = to_bytes(payload_);
      is_csv_ ? print_csv(*reading) : print_json(*reading);
    }
  }

 private:
  bool is_csv_;
  std::optional<record::TelemetryRecord> open_;
  std::string topic_;
  std::string payload_;
};

StoreReply ask_live(BrokerConnection& connection, const query::Telemetry& question) {
  const auto [topic, payload] =
      connection.ask(broker::telemetry_request_topic,
                     fmt::format("{} {} {} {}", question.from, question.to, question.cursor, question.filter));
  StoreReply reply;
  Bytes rest = to_bytes(payload);
  if (topic != broker::telemetry_page_topic || !fields::read(rest, reply.next) ||
      !fields::read(rest, reply.damaged_bytes)) {
    throw std::runtime_error("the broker says " + quote(payload));
  }
  reply.records.append(rest);
  return reply;
}

}  // namespace

void run(const TelemetryCommand& command) {
  if (command.filter.size() > 60'000 || mqtt::check_topic_filter(command.filter) != nullptr) {
    throw std::runtime_error(quote(command.filter) + " is not a topic filter; write it as in 'devices/+/telemetry/#'");
  }
  query::Telemetry question{command.filter, time_of(command.from, 0), time_of(command.to, UINT64_MAX)};
  if (question.from > question.to) {
    throw std::runtime_error("--from is later than --to");
  }
  const auto connection = command.place.empty() ? std::make_unique<BrokerConnection>(command.broker) : nullptr;
  const auto place = connection != nullptr
                         ? nullptr
                         : std::make_unique<StoreLocation>(command.place, host::Use::read,
                                                           must(host::read_key_file(command.disk_key_file), ""));
  std::uint64_t damaged_bytes = 0;
  Printer printer(command.format == "csv");
  do {
    const StoreReply reply = place != nullptr ? place->ask(question) : ask_live(*connection, question);
    if (reply.failed) {
      throw std::runtime_error("the log cannot be read");
    }
    if (command.format == "csv" && question.cursor == 0) {
      fmt::print("time,topic,qos,retain,payload_bytes,encoding,payload\r\n");
    }
    Bytes rest = reply.records.bytes();
    while (const auto raw = record::take(rest)) {
      printer.take(*raw);
    }
    damaged_bytes += reply.damaged_bytes;
    question.cursor = reply.next;
  } while (question.cursor != 0);
  printer.finish();
  flush_output();
  if (damaged_bytes != 0) {
    throw std::runtime_error(to_size_text(damaged_bytes) + " of the log are damaged, and were left out");
  }
}

}  // namespace ternmq::ctl
