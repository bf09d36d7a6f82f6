#include "daemon/storage/mosquitto_sqlite.hpp"

#include <fmt/core.h>
#include <sqlite3.h>

#include <filesystem>

#include "base/text.hpp"
#include "config/dynsec/json_form.hpp"
#include "mqtt/properties.hpp"
#include "mqtt/writer.hpp"

namespace ternmq::host {
namespace {

using mqtt::Property;
using storage::MosquittoFile;

// Mosquitto stores a message's properties as a JSON list. Nothing if one does not fit a packet.
std::optional<std::string> encode_properties(std::string_view json) {
  using namespace config::dynsec;
  const Json list = parse_json(json).value_or(Json::array());
  Buffer out;
  bool fits = true;
  const auto add_field = [&](const std::string* field) {
    fits = fits && field != nullptr && field->size() <= UINT16_MAX;
    if (fits && field != nullptr) {
      mqtt::Writer(out, 2 + field->size()).text(*field);
    }
  };
  for (const Json& property : list) {
    const std::string* const name = text_in(property, "identifier");
    const std::string* const value = text_in(property, "value");
    const auto starts = [&](std::string_view wanted, Property identifier) {
      if (name != nullptr && *name == wanted) {
        mqtt::Writer(out, 1).u8(identifier);
      }
      return name != nullptr && *name == wanted;
    };
    if (starts("payload-format-indicator", Property::payload_format)) {
      mqtt::Writer(out, 1).u8(number_in(property, "value").value_or(0) != 0 ? 1U : 0U);
    } else if (starts("content-type", Property::content_type) || starts("response-topic", Property::response_topic)) {
      add_field(value);
    } else if (starts("user-property", Property::user_property)) {
      add_field(text_in(property, "name"));
      add_field(value);
    } else if (starts("correlation-data", Property::correlation_data)) {
      std::vector<std::uint8_t> bytes(value != nullptr ? value->size() / 2 : 0);
      fits = fits && value != nullptr && parse_hex(*value, bytes);
      const std::string field(to_text(bytes));
      add_field(&field);
    }
  }
  Buffer block;
  mqtt::Writer(block, mqtt::varint_size(out.size()) + out.size()).varint(out.size()).bytes(out.bytes());
  mqtt::Reader check(block.bytes());
  mqtt::read_properties(check, mqtt::forwarded_properties);
  return fits && check.failure() == nullptr ? std::optional(std::string(to_text(out.bytes()))) : std::nullopt;
}

// Reading a database in WAL mode would create or change files beside it, unless SQLite takes no locks.
std::string uri_for_reading(const std::string& path) {
  std::string uri = "file://";
  for (const char c : std::filesystem::absolute(path).string()) {
    uri += c == '%' || c == '?' || c == '#' ? fmt::format("%{:02x}", static_cast<int>(c)) : std::string(1, c);
  }
  std::error_code unknown;
  return uri + (std::filesystem::exists(path + "-wal", unknown) ? "?vfs=unix-none" : "?immutable=1");
}

class SqliteReader {
 public:
  SqliteReader(const std::string& path, std::deque<std::string>& texts) : texts_(texts) {
    sqlite3* opened = nullptr;
    sqlite3_open_v2(uri_for_reading(path).c_str(), &opened, SQLITE_OPEN_READONLY | SQLITE_OPEN_URI, nullptr);
    database_.reset(opened);
    sqlite3_db_config(opened, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, nullptr);
  }

  storage::Outcome<MosquittoFile> read() {
    std::int64_t schema = 0;
    bool has_wills = false;
    for_each_row("PRAGMA locking_mode = EXCLUSIVE", [] {});
    for_each_row("SELECT major, minor FROM version_info WHERE component = 'database_schema'", [&] {
      schema = number();
      has_wills = number() >= 1;
    });
    if (failure_.empty() && schema != 1) {
      return storage::fail(fmt::format("it has the schema {}, and this release reads only 1", schema));
    }
    for_each_row(
        "SELECT store_id, expiry_time, qos, retain, topic, payload, source_id, source_username, source_port, "
        "properties FROM base_msgs",
        [&] { file_.messages.push_back(read_message()); });
    for_each_row(
        "SELECT client_id, username, listener_port, session_expiry_interval, session_expiry_time FROM clients",
        [&] { file_.clients.push_back({text(), text(), number<std::uint16_t>(), number<std::uint32_t>(), number()}); });
    for_each_row("SELECT client_id, topic, subscription_options, subscription_identifier FROM subscriptions",
                 [&] { read_subscription(); });
    for_each_row(
        "SELECT client_id, store_id, mid, qos, retain, subscription_identifier, direction, state FROM client_msgs "
        "ORDER BY rowid",
        [&] { read_delivery(); });
    for_each_row("SELECT store_id FROM retains", [&] { file_.retained.push_back(number<std::uint64_t>()); });
    if (has_wills) {
      for_each_row(
          "SELECT 0, 0, qos, retain, topic, payload, client_id, username, listener_port, properties, "
          "will_delay_interval FROM wills LEFT JOIN clients USING (client_id)",
          [&] { file_.wills.push_back({read_message(), number<std::uint32_t>()}); });
    }
    if (!failure_.empty()) {
      return storage::fail("it is damaged, or is not the database of Mosquitto's plugin: " + failure_);
    }
    return std::move(file_);
  }

 private:
  // The first failure ends all reading.
  template <typename Visit>
  void for_each_row(const char* query, Visit visit) {
    if (!failure_.empty()) {
      return;
    }
    int status = sqlite3_prepare_v2(database_.get(), query, -1, &row_, nullptr);
    const std::unique_ptr<sqlite3_stmt, decltype(&sqlite3_finalize)> owner(row_, sqlite3_finalize);
    while (row_ != nullptr && (status = sqlite3_step(row_)) == SQLITE_ROW) {
      column_ = 0;
      visit();
    }
    if (status != SQLITE_DONE) {
      failure_ = sqlite3_errmsg(database_.get());
    }
  }

  // These three take the row's next column.
  template <typename Number = std::int64_t>
  Number number() {
    return static_cast<Number>(sqlite3_column_int64(row_, column_++));
  }
  std::string_view text() {
    const auto* const start = static_cast<const char*>(sqlite3_column_blob(row_, column_));
    const auto size = static_cast<std::size_t>(sqlite3_column_bytes(row_, column_++));
    return size == 0 ? std::string_view{} : texts_.emplace_back(start, size);
  }
  mqtt::Qos qos() { return qos_in(number<unsigned>()); }

  static mqtt::Qos qos_in(unsigned bits) { return static_cast<mqtt::Qos>(std::min(bits & 3, 2U)); }
  std::uint32_t subscription_id() { return std::min(number<std::uint32_t>(), mqtt::varint_max); }

  MosquittoFile::Message read_message() {
    MosquittoFile::Message message{.id = number<std::uint64_t>(),
                                   .expires_at_s = number(),
                                   .qos = qos(),
                                   .retain = number() != 0,
                                   .topic = text(),
                                   .payload = to_bytes(text()),
                                   .client_id = text().substr(0, UINT16_MAX),
                                   .user_name = text().substr(0, UINT16_MAX),
                                   .port = number<std::uint16_t>()};
    if (const std::string_view json = text(); !json.empty()) {
      const auto properties = encode_properties(json);
      message.has_odd_property = !properties;
      message.properties = to_bytes(texts_.emplace_back(properties.value_or("")));
    }
    return message;
  }

  void read_subscription() {
    MosquittoFile::Subscription subscription{.client_id = text(), .filter = text()};
    const auto options = number<unsigned>();
    subscription.qos = qos_in(options);
    subscription.no_local = (options & 4) != 0;
    subscription.retain_as_published = (options & 8) != 0;
    subscription.identifier = subscription_id();
    file_.subscriptions.push_back(subscription);
  }

  void read_delivery() {
    MosquittoFile::Delivery delivery{.client_id = text(),
                                     .message = number<std::uint64_t>(),
                                     .packet_id = mqtt::PacketId{number<std::uint16_t>()},
                                     .qos = qos(),
                                     .retain = number() != 0,
                                     .subscription_id = subscription_id()};
    const bool is_outgoing = number() != 0;
    delivery.step = MosquittoFile::step_of(is_outgoing, number<std::uint8_t>());
    if (delivery.step != MosquittoFile::Step::released || delivery.qos == mqtt::Qos::exactly_once) {
      file_.deliveries.push_back(delivery);
    }
  }

  std::deque<std::string>& texts_;
  std::unique_ptr<sqlite3, decltype(&sqlite3_close)> database_{nullptr, sqlite3_close};
  sqlite3_stmt* row_ = nullptr;
  int column_ = 0;
  std::string failure_;
  MosquittoFile file_;
};

}  // namespace

storage::Outcome<MosquittoFile> read_mosquitto_sqlite(const std::string& path, std::deque<std::string>& texts) {
  return SqliteReader(path, texts).read();
}

}  // namespace ternmq::host
