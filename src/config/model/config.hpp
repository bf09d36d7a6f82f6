// A broker's whole configuration, with the content of the files that it names. The defaults are TOML's.
#pragma once
#include <algorithm>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "base/address.hpp"
#include "base/bytes.hpp"
#include "base/log.hpp"
#include "config/model/diagnostic.hpp"
#include "config/model/policy.hpp"

namespace ternmq::config {

namespace dynsec {
class Snapshot;
}

inline constexpr std::uint32_t shards_max = 64;
inline constexpr std::uint32_t listeners_max = 256;
inline constexpr std::uint32_t bridges_max = 256;
inline constexpr std::size_t socket_path_bytes_max = 107;
inline constexpr std::size_t jwt_secret_bytes_min = 32;
inline constexpr std::size_t id_prefix_bytes_max = 50;
// In `bind`, this means 127.0.0.1 and ::1, whatever the resolver says.
inline constexpr std::string_view loopback_host = "localhost";

// Whose behaviour applies where ternmq and Mosquitto differ: the order of access rules, and the reason codes of
// refusals.
enum class Dialect : std::uint8_t { ternmq, mosquitto };

enum class EventLoop : std::uint8_t { automatic, io_uring, asio };
enum class ClientIdScope : std::uint8_t { identity, global };
enum class WhenFull : std::uint8_t { drop, refuse };
enum class Transport : std::uint8_t { tls, plain };
enum class Family : std::uint8_t { both, ipv4, ipv6 };
enum class NetworkMode : std::uint8_t { automatic, dhcp, fixed };
enum class Ipv6Mode : std::uint8_t { automatic, fixed, off };
enum class FloorFrom : std::uint8_t { stored, build, off };
enum class LogFormat : std::uint8_t { text, json };
enum class RegistryMode : std::uint8_t { off, open, allowlist };
enum class Protocol : std::uint8_t { mqtt, websocket, http };
enum class BridgeVersion : std::uint8_t { v31, v311, v5 };
enum class BridgeStart : std::uint8_t { automatic, lazy, once };
enum class Failover : std::uint8_t { in_order, prefer_first, round_robin };
enum class Direction : std::uint8_t { out, in, both };
// Which authorities' certificates may name a role. `own_ca` is one that ternmq-ctl or the builder made.
enum class RolesFrom : std::uint8_t { own_ca, any_ca, none };
enum class IdentityFrom : std::uint8_t { common_name, san_uri, subject };

// `claimed` trusts the name in CONNECT, as Mosquitto does without a password file. TOML cannot choose it.
enum class Login : std::uint8_t { certificate, password, anonymous, address, jwt, psk, claimed };

struct File {
  std::string path;  // Empty if none was named.
  std::string content;
  Source named_at;

  [[nodiscard]] bool given() const { return !path.empty(); }

  bool operator==(const File&) const = default;
};

struct Server {
  std::uint32_t shards = 0;
  EventLoop event_loop = EventLoop::automatic;
  std::uint32_t gather_us = 60;
  ClientIdScope client_id_scope = ClientIdScope::identity;
  bool tcp_nodelay = true;
  bool retain_available = true;
  bool queue_qos0 = false;
  bool upgrade_qos = false;
  bool check_retain_source = false;
  bool sparkplug_aware = false;
  std::uint32_t will_wait_max_s = 300;
  std::uint32_t sys_interval_s = 10;
  std::uint32_t watchdog_s = 30;
  bool seccomp = true;
  std::string user;
  std::string pid_file;
  std::string control_socket;

  bool operator==(const Server&) const = default;
};

struct Logging {
  LogLevel level = LogLevel::info;
  LogFormat format = LogFormat::text;
  bool to_stderr = true;
  bool to_stdout = false;
  bool to_syslog = false;
  bool to_topic = false;
  std::string file;
  bool timestamps = true;
  bool connections = true;
  bool subscriptions = false;
  bool unsubscriptions = false;
  std::uint32_t expiry_warning_days = 30;

  // Only a mosquitto.conf sets these.
  std::uint8_t muted_levels = 0;  // A bit for each LogLevel.
  std::uint32_t syslog_facility = 3;
  std::string timestamp_format;

  // A bit for each LogLevel.
  [[nodiscard]] unsigned wanted_levels() const { return ~0U << static_cast<unsigned>(level) & ~unsigned{muted_levels}; }
  [[nodiscard]] bool wants(LogLevel it) const { return (wanted_levels() >> static_cast<unsigned>(it) & 1) != 0; }

  bool operator==(const Logging&) const = default;
};

struct Limits {
  // The largest value of each quota means no quota.
  static constexpr std::uint32_t no_message_quota = 1'000'000'000;
  static constexpr std::uint64_t no_byte_quota = std::uint64_t{1} << 40;

  std::uint32_t packet_bytes_max = 128 * mib;
  std::uint32_t payload_bytes_max = 256 * mib;
  std::uint32_t topic_levels_max = 200;
  std::uint32_t client_id_bytes_max = 1024;
  std::uint32_t connections_max = 2'000'000;
  std::uint32_t address_connections_max = 0;
  std::uint32_t sessions_max = 4'000'000;
  std::uint32_t subscriptions_max = 20'000'000;
  std::uint32_t session_subscriptions_max = 100'000;
  std::uint32_t retained_messages_max = 10'000'000;
  std::uint64_t retained_bytes_max = 4096 * std::uint64_t{mib};
  std::uint32_t queued_messages_max = no_message_quota;
  std::uint64_t queued_bytes_max = no_byte_quota;
  WhenFull when_full = WhenFull::drop;
  std::uint32_t hold_bytes = mib;
  std::uint32_t hold_budget_ms = 1000;
  std::uint32_t in_flight_max = 256;
  std::uint32_t receive_max = 1024;
  std::uint32_t sent_topic_aliases_max = 64;
  std::uint32_t keep_alive_max_s = UINT16_MAX;
  std::uint32_t session_expiry_max_s = UINT32_MAX;
  std::uint32_t connect_timeout_s = 30;
  std::uint32_t devices_max = 1'000'000;
  std::uint32_t pending_logins_max = 16'384;
  std::uint32_t handshakes_max = 2048;
  std::uint32_t device_packets_per_s = 0;
  std::uint32_t device_bytes_per_s = 0;
  std::uint64_t memory_bytes_max = 0;

  static constexpr std::uint64_t memory_bytes_min = 32 * mib;

  [[nodiscard]] std::size_t memory_within(std::size_t machine_bytes) const {
    return memory_bytes_max != 0 ? std::min<std::uint64_t>(memory_bytes_max, machine_bytes) : machine_bytes;
  }
  [[nodiscard]] bool paces() const { return (device_packets_per_s | device_bytes_per_s) != 0; }

  bool operator==(const Limits&) const = default;
};

struct Access {
  std::vector<std::string> services;
  std::vector<std::string> operators;
  std::vector<std::string> management;
  std::map<std::string, std::string> management_keys;  // By identity: an Ed25519 public key as 64 hex digits.
  RegistryMode registry = RegistryMode::off;
  RolesFrom roles_from_certificates = RolesFrom::own_ca;
  bool default_rights = true;
  bool conceal_refusals = false;
  std::uint32_t login_failures_max = 5;
  std::uint32_t lockout_s = 60;
  std::string dynamic_security_file;
  std::string dynamic_security_password_file;

  // Null without dynamic security. A running shard replaces it after each change.
  std::shared_ptr<const dynsec::Snapshot> dynamic_security;

  bool operator==(const Access&) const = default;
};

// How the unikernel gets its address. The daemon ignores it.
struct Networking {
  NetworkMode mode = NetworkMode::automatic;
  std::string address;    // IPv4 with its prefix, or empty.
  std::string gateway;    // May be outside the subnet, or empty.
  std::uint32_t mtu = 0;  // 0 is the lease's, or 1500.
  std::uint32_t dhcp_timeout_s = 15;
  Ipv6Mode ipv6 = Ipv6Mode::automatic;
  std::string address6;  // With its prefix, or empty.
  std::string gateway6;
  std::vector<std::string> dns;

  bool operator==(const Networking&) const = default;
};

// The daemon uses only `floor`, since the system sets its clock.
struct Timekeeping {
  FloorFrom floor = FloorFrom::stored;
  std::vector<std::string> sntp;  // HOST:PORT, as in a bridge.
  std::vector<std::string> nts;
  File nts_ca;
  std::uint32_t interval_s = 1024;
  std::uint32_t step_max_s = 600;

  bool operator==(const Timekeeping&) const = default;
};

struct Storage {
  bool enabled = true;    // If so, the unikernel uses its disk, if it has one.
  std::string directory;  // Empty where the daemon keeps nothing.
  std::string key_file;
  std::string import_file;  // Mosquitto's persistence file, imported into a new directory.
  std::uint32_t disk_percent_max = 80;
  std::uint32_t identity_percent_max = 20;
  std::uint32_t backup_interval_s = 3600;
  std::uint32_t scrub_bytes_per_s = mib;

  bool operator==(const Storage&) const = default;
};

struct Telemetry {
  std::vector<std::string> filters{"devices/+/telemetry/#"};
  std::uint32_t retention_s = 30 * 86'400;
  std::uint64_t retention_bytes = 0;  // 0 is half of the disk.

  bool operator==(const Telemetry&) const = default;
};

// A [[rule]] as it is written.
struct RuleEntry {
  Effect effect = Effect::allow;
  std::vector<std::string> identities;
  std::vector<std::string> roles;
  std::vector<std::string> publish;
  std::vector<std::string> subscribe;
};

struct Listener {
  Source source;
  std::uint32_t port = 0;
  std::vector<std::string> bind;
  std::string interface;
  std::string path;  // Of a Unix socket, which then has no port.
  Transport transport = Transport::tls;
  Protocol protocol = Protocol::mqtt;
  std::vector<Network> allow_from;
  bool allow_from_anywhere = false;
  std::vector<Network> proxy_from;
  std::vector<std::string> origins;  // As config/validate/origin.hpp spells them.
  std::vector<std::string> versions;
  std::string mount_point;

  Login login = Login::certificate;
  File password_file;
  bool dynamic_security = false;
  std::string client_id_prefix;
  std::string identity = "anonymous";
  std::map<std::string, std::string> address_identities;
  File jwt_keys;
  File jwt_secret;
  std::string jwt_issuer;
  std::string jwt_audience;
  std::string jwt_identity_claim = "sub";
  bool persistent_sessions = true;
  bool is_persistent_by_default =
      false;  // Plain TOML listener without `persistent_sessions`. Only `write_sealing_body` reads it.

  File certificate;
  File key;
  File client_ca;
  File crl;
  File psk_file;
  std::string psk_hint;
  IdentityFrom identity_from = IdentityFrom::common_name;
  bool allow_tls12 = false;
  std::string tls12_ciphers;
  std::string tls13_ciphers;

  std::uint32_t connections_max = 100'000'000;
  std::uint32_t qos_max = 2;
  std::uint32_t topic_aliases_max = 64;

  // TOML has no keys for these: they follow from `login`, or keep their defaults.
  Family family = Family::both;
  bool require_certificate = false;
  bool allow_anonymous = false;
  bool allow_empty_client_id = true;
  bool user_name_as_client_id = false;
  std::string assigned_id_prefix = "auto-";
  std::uint32_t sent_topic_aliases_max = 0;  // Raises the limit of the same name.
  bool hides_metrics = false;
  // In Mosquitto, a password or ACL plugin that comes before dynamic security never lets it decide.
  bool ignores_dynamic_accounts = false;
  bool ignores_dynamic_rules = false;

  bool is_control = false;      // The control socket, whose clients are operators. The daemon adds it, and no file can.
  bool is_lazy_bridge = false;  // The broker adds a listener without a socket for each bridge.

  std::shared_ptr<const Accounts> accounts;  // Set where `login` is password.
  std::shared_ptr<const Policy> policy;      // Null for Mosquitto's "no ACL file", which allows all.

  [[nodiscard]] bool has_dynamic_accounts() const { return dynamic_security && !ignores_dynamic_accounts; }
  [[nodiscard]] bool has_dynamic_rules() const { return dynamic_security && !ignores_dynamic_rules; }

  [[nodiscard]] bool allows(const Address& address) const {
    return allow_from.empty() ||
           std::ranges::any_of(allow_from, [&](const Network& it) { return it.contains(address); });
  }

  [[nodiscard]] bool is_proxy(const Address& address) const {
    return std::ranges::any_of(proxy_from, [&](const Network& it) { return it.contains(address); });
  }
  bool operator==(const Listener&) const = default;
};

// Maps local topics that match `local_prefix + filter` to remote ones that match `remote_prefix + filter`.
struct BridgeTopic {
  std::string filter;  // May be empty, if both prefixes are whole topics.
  Direction direction = Direction::out;
  std::uint32_t qos = 1;
  std::string local_prefix;
  std::string remote_prefix;

  bool operator==(const BridgeTopic&) const = default;
};

struct Bridge {
  Source source;
  std::string name;
  std::string address;  // HOST:PORT, with an IPv6 address in brackets. The readers fill in a missing port.
  std::vector<std::string> fallback;
  Failover failover = Failover::in_order;
  std::string bind;
  BridgeStart start = BridgeStart::automatic;
  std::uint32_t lazy_threshold = 10;
  std::uint32_t lazy_idle_s = 60;
  BridgeVersion version = BridgeVersion::v311;
  std::string client_id;
  std::string user_name;
  File password;  // The readers cut its line ending off.
  bool clean_session = false;
  bool queue_while_down = true;
  std::uint32_t keep_alive_s = 60;
  std::uint32_t retry_min_s = 1;
  std::uint32_t retry_max_s = 30;
  bool announce_as_bridge = true;
  bool send_retain = true;
  bool notify = true;
  bool notify_remote = false;
  std::string notify_topic;
  std::uint32_t packet_bytes_max = 256 * mib;
  std::uint32_t receive_max = 0;
  std::uint32_t session_expiry_s = UINT32_MAX;
  std::uint32_t topic_aliases_max = 0;

  Transport transport = Transport::tls;
  File ca;
  File certificate;
  File key;
  bool verify_name = true;
  bool allow_tls12 = true;
  std::string alpn;
  std::string tls12_ciphers;
  std::string tls13_ciphers;
  std::string psk_identity;
  File psk;  // In hex. The readers cut its line ending off.

  std::vector<BridgeTopic> topics;

  std::string local_client_id;  // Only a mosquitto.conf sets it. It names the bridge's queue in Mosquitto's file.

  bool operator==(const Bridge&) const = default;
};

struct Config {
  Dialect dialect = Dialect::ternmq;
  Server server;
  Logging log;
  Limits limits;
  Access access;
  Networking network;
  Timekeeping time;
  Storage storage;
  Telemetry telemetry;
  std::vector<Listener> listeners;
  std::vector<Bridge> bridges;

  bool operator==(const Config&) const = default;
};

}  // namespace ternmq::config
