#include "config/schema/schema.hpp"

#include <array>

#include "base/text.hpp"
#include "config/validate/networking.hpp"

namespace ternmq::config {
namespace {

template <typename Owner, typename Value>
Owner owner_of(Value Owner::*);

template <auto Member, typename Owner = decltype(owner_of(Member))>
constexpr Field<Owner> field(FieldSpec spec) {
  const auto slot = [](Owner& owner) -> Slot {
    auto& value = owner.*Member;
    if constexpr (std::is_enum_v<std::remove_reference_t<decltype(value)>>) {
      static_assert(sizeof(value) == 1);
      return Choice{reinterpret_cast<std::uint8_t*>(&value)};
    } else {
      return &value;
    }
  };
  return {slot, spec};
}

constexpr std::uint64_t many = 1'000'000'000;
constexpr std::uint64_t tib = std::uint64_t{1} << 40;

// clang-format off
constexpr std::array server_fields{
    field<&Server::shards>({.name = "shards", .help = "The number of threads that serve clients. 0 starts one for each CPU that the broker may use.", .max = shards_max}),
    field<&Server::event_loop>({.name = "event_loop", .help = "`auto` uses io_uring, or Boost.Asio where io_uring is not allowed.", .choices = "auto|io_uring|asio", .needs_host = true}),
    field<&Server::gather_us>({.name = "gather_us", .help = "When many small writes arrive, the io_uring loop may wait this long to read them in a batch, which saves CPU time. 0 never waits.", .max = 1000, .needs_host = true}),
    field<&Server::client_id_scope>({.name = "client_id_scope", .help = "With `identity`, each identity has its own client ids, so none can take over another's session. With `global`, all share them.", .choices = "identity|global"}),
    field<&Server::tcp_nodelay>({.name = "tcp_nodelay", .help = "Switches off Nagle's algorithm.", .mosquitto = "set_tcp_nodelay"}),
    field<&Server::retain_available>({.name = "retain_available", .help = "Whether clients may publish retained messages.", .mosquitto = "retain_available"}),
    field<&Server::queue_qos0>({.name = "queue_qos0", .help = "Queues QoS 0 messages for offline sessions too.", .mosquitto = "queue_qos0_messages"}),
    field<&Server::upgrade_qos>({.name = "upgrade_qos", .help = "Delivers each client's message at the QoS of the subscription, even if it was published with a lower one.", .mosquitto = "upgrade_outgoing_qos"}),
    field<&Server::check_retain_source>({.name = "check_retain_source", .help = "Withholds a retained message while its publisher may not publish to that topic.", .mosquitto = "check_retain_source"}),
    field<&Server::sparkplug_aware>({.name = "sparkplug_aware", .help = "Retains each Sparkplug `NBIRTH` and `DBIRTH` message under `$sparkplug/certificates/`."}),
    field<&Server::will_wait_max_s>({.name = "will_wait_max_s", .help = "After a restart, stored wills are delayed while clients are still reconnecting, for at most this long.", .max = 86'400}),
    field<&Server::sys_interval_s>({.name = "sys_interval_s", .help = "How often the `$SYS` topics are updated. 0 turns them off.", .max = UINT16_MAX, .mosquitto = "sys_interval"}),
    field<&Server::watchdog_s>({.name = "watchdog_s", .help = "The broker restarts if a shard is stuck in one iteration of its event loop for this long. 0 turns the watchdog off.", .max = 3600}),
    field<&Server::seccomp>({.name = "seccomp", .help = "Uses a seccomp filter to block the system calls that the daemon does not need.", .needs_host = true}),
    field<&Server::user>({.name = "user", .help = "The user to switch to once the ports are open, if started as root.", .mosquitto = "user", .needs_host = true}),
    field<&Server::pid_file>({.name = "pid_file", .help = "Where to write the process id.", .mosquitto = "pid_file", .needs_host = true}),
    field<&Server::control_socket>({.name = "control_socket", .help = "A Unix socket for `ternmq-ctl`, open to root and the broker's user. Its clients are operators.", .needs_host = true}),
};

constexpr std::array log_fields{
    field<&Logging::level>({.name = "level", .help = "The lowest level that is written.", .choices = "debug|info|notice|warning|error"}),
    field<&Logging::format>({.name = "format", .help = "`json` writes one JSON object per line.", .choices = "text|json"}),
    field<&Logging::to_stderr>({.name = "stderr", .help = "Writes to standard error.", .needs_host = true}),
    field<&Logging::to_stdout>({.name = "stdout", .help = "Writes to standard output.", .needs_host = true}),
    field<&Logging::to_syslog>({.name = "syslog", .help = "Writes to syslog.", .needs_host = true}),
    field<&Logging::to_topic>({.name = "topic", .help = "Publishes each log line under `$SYS/broker/log/`, except for debug lines."}),
    field<&Logging::file>({.name = "file", .help = "Appends to this file. SIGHUP reopens it.", .needs_host = true}),
    field<&Logging::timestamps>({.name = "timestamps", .help = "Starts each line with the time.", .mosquitto = "log_timestamp"}),
    field<&Logging::connections>({.name = "connections", .help = "Logs when each client connects and disconnects.", .mosquitto = "connection_messages"}),
    field<&Logging::subscriptions>({.name = "subscriptions", .help = "Logs each subscription, whatever the level."}),
    field<&Logging::unsubscriptions>({.name = "unsubscriptions", .help = "Logs each unsubscription, whatever the level."}),
    field<&Logging::expiry_warning_days>({.name = "expiry_warning_days", .help = "Logs a daily warning from this many days before a configured certificate or CRL expires.", .max = 3650}),
};

constexpr std::array limits_fields{
    field<&Limits::packet_bytes_max>({.name = "packet_bytes_max", .help = "The largest packet accepted. A client that sends a larger one is disconnected.", .min = 20, .max = 256 * mib, .mosquitto = "max_packet_size"}),
    field<&Limits::payload_bytes_max>({.name = "payload_bytes_max", .help = "The largest payload accepted. A larger message is refused, but its client stays connected.", .min = 1, .max = 256 * mib, .mosquitto = "message_size_limit"}),
    field<&Limits::topic_levels_max>({.name = "topic_levels_max", .help = "The most levels in a topic name or filter.", .min = 1, .max = 1000}),
    field<&Limits::client_id_bytes_max>({.name = "client_id_bytes_max", .help = "The longest client id.", .min = 23, .max = UINT16_MAX}),
    field<&Limits::connections_max>({.name = "connections_max", .help = "The most connections, over all listeners. The open-file limit can lower it.", .min = 1, .max = many, .mosquitto = "global_max_connections"}),
    field<&Limits::address_connections_max>({.name = "address_connections_max", .help = "The most connections from one IPv4 address or IPv6 /56. 0 means no limit.", .max = 1'000'000}),
    field<&Limits::sessions_max>({.name = "sessions_max", .help = "The most sessions, online and offline together.", .min = 1, .max = many, .mosquitto = "global_max_clients"}),
    field<&Limits::subscriptions_max>({.name = "subscriptions_max", .help = "The most subscriptions, over all sessions.", .min = 1, .max = many}),
    field<&Limits::session_subscriptions_max>({.name = "session_subscriptions_max", .help = "The most subscriptions of one session.", .min = 1, .max = many}),
    field<&Limits::retained_messages_max>({.name = "retained_messages_max", .help = "The most retained messages. At the limit, one for a new topic is refused if its QoS is 1 or 2. At QoS 0 it is delivered, but not retained.", .min = 1, .max = many}),
    field<&Limits::retained_bytes_max>({.name = "retained_bytes_max", .help = "The limit on the total size of retained messages.", .min = 1, .max = tib}),
    field<&Limits::queued_messages_max>({.name = "queued_messages_max", .help = "The most messages queued for one session or shared group. The highest value means no quota: only disk space or memory limits the queue.", .min = 1, .max = Limits::no_message_quota, .mosquitto = "max_queued_messages", .max_is_none = true}),
    field<&Limits::queued_bytes_max>({.name = "queued_bytes_max", .help = "The most bytes queued for one session or shared group. The highest value means no quota.", .min = 1, .max = Limits::no_byte_quota, .mosquitto = "max_queued_bytes", .max_is_none = true}),
    field<&Limits::when_full>({.name = "when_full", .help = "What happens when a queue is at its quota. `drop` drops the new message for that session only. `refuse` rejects the publish, so no subscriber gets it.", .choices = "drop|refuse"}),
    field<&Limits::hold_bytes>({.name = "hold_bytes", .help = "When this many bytes wait for a subscriber, the broker pauses reading from its publishers (backpressure).", .min = kib, .max = 1024 * mib}),
    field<&Limits::hold_budget_ms>({.name = "hold_budget_ms", .help = "How long one subscriber may keep its publishers paused. This budget takes ten times as long to refill.", .max = 60'000}),
    field<&Limits::in_flight_max>({.name = "in_flight_max", .help = "The most unacknowledged QoS 1 and 2 messages sent to one client.", .min = 1, .max = UINT16_MAX, .mosquitto = "max_inflight_messages"}),
    field<&Limits::receive_max>({.name = "receive_max", .help = "The most unacknowledged QoS 1 and 2 messages from one MQTT 5 client (Receive Maximum).", .min = 1, .max = UINT16_MAX}),
    field<&Limits::sent_topic_aliases_max>({.name = "sent_topic_aliases_max", .help = "The most topic aliases that the broker uses when sending to a client that accepts them.", .max = UINT16_MAX}),
    field<&Limits::keep_alive_max_s>({.name = "keep_alive_max_s", .help = "MQTT 5 clients that ask for a longer keep-alive, or for none, are given this one. 65535 means no limit.", .min = 1, .max = UINT16_MAX, .mosquitto = "max_keepalive"}),
    field<&Limits::session_expiry_max_s>({.name = "session_expiry_max_s", .help = "The longest that an offline session is kept. 4294967295 means no limit.", .max = UINT32_MAX}),
    field<&Limits::connect_timeout_s>({.name = "connect_timeout_s", .help = "The time that a new connection has to log in, including the TLS handshake.", .min = 1, .max = 3600}),
    field<&Limits::devices_max>({.name = "devices_max", .help = "The most entries in the device registry. Revocations and managed accounts have the same limit.", .min = 1, .max = many}),
    field<&Limits::pending_logins_max>({.name = "pending_logins_max", .help = "The most connections per shard that have not logged in yet.", .min = 1, .max = many}),
    field<&Limits::handshakes_max>({.name = "handshakes_max", .help = "The most TLS handshakes in progress per shard. Further ones wait.", .min = 1, .max = many}),
    field<&Limits::device_packets_per_s>({.name = "device_packets_per_s", .help = "Slows each client with the device role to this many packets per second, not counting acknowledgements. 0 means no limit.", .max = many}),
    field<&Limits::device_bytes_per_s>({.name = "device_bytes_per_s", .help = "Slows each client with the device role to this many bytes per second. 0 means no limit.", .max = many}),
    field<&Limits::memory_bytes_max>({.name = "memory_bytes_max", .help = "The memory limit, at least 32 MiB. With 0, or more than the machine has, the daemon uses three quarters of the RAM or of the cgroup's limit, and the unikernel uses its heap.", .max = 1024 * tib, .mosquitto = "memory_limit"}),
};

constexpr std::array access_fields{
    field<&Access::services>({.name = "services", .help = "Certificate identities with the service role."}),
    field<&Access::operators>({.name = "operators", .help = "Certificate identities with the operator role."}),
    field<&Access::management>({.name = "management", .help = "Certificate identities with the management role."}),
    field<&Access::management_keys>({.name = "management_keys", .help = "For each management identity, the public key that verifies its signed commands, as `ternmq-ctl config keygen` prints it."}),
    field<&Access::registry>({.name = "registry", .help = "The device registry. `open` records each device that logs in. `allowlist` admits only devices that were added to it.", .choices = "off|open|allowlist"}),
    field<&Access::roles_from_certificates>({.name = "roles_from_certificates", .help = "Which CAs may give a client a role, through the organisational unit (OU) `ternmq:service` or `ternmq:operator` in its certificate's subject. `own_ca` is a CA that `ternmq-ctl` or the builder made. `true` means `any_ca`, and `false` means `none`.", .choices = "own_ca|any_ca|none", .false_and_true = "none|any_ca"}),
    field<&Access::default_rights>({.name = "default_rights", .help = "Gives each role its default rights. With `false`, only `[[rule]]` entries grant access."}),
    field<&Access::conceal_refusals>({.name = "conceal_refusals", .help = "Answers a forbidden publish or subscription with 0x80 (unspecified), not 0x87 (not authorised)."}),
    field<&Access::login_failures_max>({.name = "login_failures_max", .help = "How many wrong passwords for one user name from one address cause a lockout. 0 turns lockouts off.", .max = 255}),
    field<&Access::lockout_s>({.name = "lockout_s", .help = "How long a lockout lasts, and how long failures are remembered.", .min = 1, .max = 86'400}),
    field<&Access::dynamic_security_file>({.name = "dynamic_security_file", .help = "The JSON file of dynamic security, which listeners use with `dynamic_security = true`. The daemon creates it if it is missing.", .needs_host = true}),
    field<&Access::dynamic_security_password_file>({.name = "dynamic_security_password_file", .help = "A file with the password of `admin` for a new `dynamic_security_file`. Without it, a random one is saved beside that file.", .needs_host = true}),
};

constexpr std::array network_fields{
    field<&Networking::mode>({.name = "mode", .help = "How the unikernel gets its address; the daemon ignores this section. `auto` tries DHCP, and falls back on `address` if there is one.", .choices = "auto|dhcp|static"}),
    field<&Networking::address>({.name = "address", .help = "The static IPv4 address with its prefix, as in `203.0.113.7/24`. It may be a /32."}),
    field<&Networking::gateway>({.name = "gateway", .help = "The router for the static address. It may be outside the subnet."}),
    field<&Networking::mtu>({.name = "mtu", .help = "At least 576. 0 uses the MTU of the DHCP lease, or else 1500.", .max = mtu_max}),
    field<&Networking::dhcp_timeout_s>({.name = "dhcp_timeout_s", .help = "How long `auto` waits for a DHCP lease before it uses the static address.", .min = 1, .max = 3600}),
    field<&Networking::ipv6>({.name = "ipv6", .help = "`auto` takes an address from router advertisements, unless `address6` is set.", .choices = "auto|static|off"}),
    field<&Networking::address6>({.name = "address6", .help = "The static IPv6 address with its prefix, as in `2001:db8::7/64`."}),
    field<&Networking::gateway6>({.name = "gateway6", .help = "The router for `address6`. It may be link-local, or outside the prefix."}),
    field<&Networking::dns>({.name = "dns", .help = "DNS servers, to resolve the names of bridged brokers and time servers. If empty, those from DHCP or router advertisements are used."}),
};

constexpr std::array time_fields{
    field<&Timekeeping::floor>({.name = "floor", .help = "The source of a minimum time for certificate checks, used when the clock is behind it. `stored` is the last stored time, `build` is the build date, and `off` trusts the clock.", .choices = "stored|build|off"}),
    field<&Timekeeping::sntp>({.name = "sntp", .help = "SNTP time servers for the unikernel, as `HOST` or `HOST:PORT`. The daemon uses the system's clock."}),
    field<&Timekeeping::nts>({.name = "nts", .help = "Time servers that use NTS, which authenticates their answers. A port given here is that of the key exchange."}),
    field<&Timekeeping::nts_ca>({.name = "nts_ca", .help = "Required for NTS. The CA certificates that verify the NTS servers, in PEM."}),
    field<&Timekeeping::interval_s>({.name = "interval_s", .help = "How often the time servers are polled.", .min = 16, .max = 86'400}),
    field<&Timekeeping::step_max_s>({.name = "step_max_s", .help = "How far one poll may move the clock. The first answer that NTS authenticates is not limited.", .min = 1, .max = 86'400}),
};

constexpr std::array storage_fields{
    field<&Storage::enabled>({.name = "enabled", .help = "With `false`, nothing survives a restart, and the unikernel leaves the data on its disk alone."}),
    field<&Storage::directory>({.name = "directory", .help = "Where the daemon keeps its state. The default is `$STATE_DIRECTORY`, or else `data` beside this file. The unikernel uses its disk, if it has one.", .needs_host = true}),
    field<&Storage::key_file>({.name = "key_file", .help = "Encrypts a new data directory with this key, as `ternmq-ctl disk key` writes it.", .needs_host = true}),
    field<&Storage::import_file>({.name = "import_file", .help = "A `mosquitto.db` to import into a new data directory, at the first start. The file is not changed.", .needs_host = true}),
    field<&Storage::disk_percent_max>({.name = "disk_percent_max", .help = "The percentage of its file system that the data directory may use. A raw disk is used whole.", .min = 1, .max = 100, .needs_host = true}),
    field<&Storage::identity_percent_max>({.name = "identity_percent_max", .help = "The percentage of the storage space that one identity's queues may use. At the limit, publishes that would be queued for its full sessions are refused.", .min = 1, .max = 100}),
    field<&Storage::backup_interval_s>({.name = "backup_interval_s", .help = "The longest time from a change to the next backup of the database. 0 turns backups off.", .max = 30 * 86'400}),
    field<&Storage::scrub_bytes_per_s>({.name = "scrub_bytes_per_s", .help = "How fast stored data is read back in the background, to detect corruption. 0 turns this off.", .max = many}),
};

constexpr std::array telemetry_fields{
    field<&Telemetry::filters>({.name = "filters", .help = "With storage on, messages that match these topic filters go to the telemetry log."}),
    field<&Telemetry::retention_s>({.name = "retention_s", .help = "How long the telemetry log keeps a message.", .min = 1, .max = UINT32_MAX}),
    field<&Telemetry::retention_bytes>({.name = "retention_bytes", .help = "The size at which the telemetry log drops its oldest messages. 0 means half of the storage space, or less when queues need it.", .max = 1024 * tib}),
};

constexpr std::array listener_fields{
    field<&Listener::port>({.name = "port", .help = "Required, unless there is a `path`. 0 picks a free port, and logs it.", .max = UINT16_MAX}),
    field<&Listener::bind>({.name = "bind", .help = "The local addresses or host names to listen on. If empty, all addresses, IPv4 and IPv6."}),
    field<&Listener::interface>({.name = "interface", .help = "Serves only connections that arrive on this network interface of the daemon's machine.", .mosquitto = "bind_interface"}),
    field<&Listener::path>({.name = "path", .help = "Listens on this Unix socket instead of a port. The permissions of its directory decide who may connect."}),
    field<&Listener::transport>({.name = "transport", .help = "Whether connections are encrypted.", .choices = "tls|plain"}),
    field<&Listener::protocol>({.name = "protocol", .help = "`http` serves `/metrics` and `/health`, and no MQTT.", .choices = "mqtt|websocket|http"}),
    field<&Listener::allow_from>({.name = "allow_from", .help = "The networks that may connect. Required for a plain listener on a port, unless `allow_from_anywhere` is set."}),
    field<&Listener::allow_from_anywhere>({.name = "allow_from_anywhere", .help = "Opens a plain listener to the whole internet."}),
    field<&Listener::proxy_from>({.name = "proxy_from", .help = "Connections from these networks must start with a PROXY header, whose address then counts as the client's."}),
    field<&Listener::origins>({.name = "origins", .help = "The web origins, as in `https://dash.example.com`, whose pages may connect to a WebSocket listener. Checked only for logins that a browser performs automatically, such as by certificate or address. Pages from the same host or from loopback may always connect. `*` allows any."}),
    field<&Listener::versions>({.name = "versions", .help = "The MQTT versions that clients may use, out of `3.1`, `3.1.1` and `5`. If empty, all."}),
    field<&Listener::mount_point>({.name = "mount_point", .help = "A prefix that is put before the topics of this listener's clients, who do not see it. Rules apply to the whole topic."}),
    field<&Listener::login>({.name = "login", .help = "How clients log in. A TLS listener accepts `certificate`, `password`, `jwt`, or `psk` for the identity of a pre-shared key. A plain one accepts all but `certificate` and `psk`, and defaults to `password`.", .choices = "certificate|password|anonymous|address|jwt|psk", .derived_choice = "claimed"}),
    field<&Listener::password_file>({.name = "password_file", .help = "The accounts, as `ternmq-ctl passwd` writes them."}),
    field<&Listener::dynamic_security>({.name = "dynamic_security", .help = "Takes accounts from dynamic security before `password_file`, and rights from it in place of `[[rule]]`."}),
    field<&Listener::client_id_prefix>({.name = "client_id_prefix", .help = "Refuses a client whose id does not start with this."}),
    field<&Listener::identity>({.name = "identity", .help = "With `anonymous` login, the identity that all clients share."}),
    field<&Listener::address_identities>({.name = "address_identities", .help = "With `address` login, the identity for each IP address. A client that is not listed has its address as its identity."}),
    field<&Listener::jwt_keys>({.name = "jwt_keys", .help = "With `jwt` login, the public keys that verify tokens, in PEM: RS256, ES256 or EdDSA."}),
    field<&Listener::jwt_secret>({.name = "jwt_secret", .help = "Instead of `jwt_keys`, the shared secret for HS256, of at least 32 bytes. A trailing newline is ignored."}),
    field<&Listener::jwt_issuer>({.name = "jwt_issuer", .help = "The `iss` that a token must have, if any."}),
    field<&Listener::jwt_audience>({.name = "jwt_audience", .help = "The `aud` that a token must have. Without it, a token that names an audience is refused."}),
    field<&Listener::jwt_identity_claim>({.name = "jwt_identity_claim", .help = "The claim that holds the client's identity."}),
    field<&Listener::persistent_sessions>({.name = "persistent_sessions", .help = "Whether sessions may outlive their connection."}),
    field<&Listener::certificate>({.name = "certificate", .help = "The server's certificate, followed by its intermediates, in PEM, DER or PKCS #12.", .may_be_binary = true}),
    field<&Listener::key>({.name = "key", .help = "The server's private key, without a passphrase.", .may_be_binary = true}),
    field<&Listener::client_ca>({.name = "client_ca", .help = "The CA certificates that verify client certificates.", .may_be_binary = true}),
    field<&Listener::crl>({.name = "crl", .help = "Revocation lists for client certificates and their intermediates.", .may_be_binary = true}),
    field<&Listener::psk_file>({.name = "psk_file", .help = "Pre-shared keys, one `IDENTITY:HEX` to a line, in place of `certificate` and `key`."}),
    field<&Listener::psk_hint>({.name = "psk_hint", .help = "The hint that helps a TLS 1.2 client choose its pre-shared key."}),
    field<&Listener::identity_from>({.name = "identity_from", .help = "The field of a client's certificate that is used as its identity.", .choices = "common_name|san_uri|subject"}),
    field<&Listener::allow_tls12>({.name = "allow_tls12", .help = "Accepts TLS 1.2 as well as 1.3."}),
    field<&Listener::tls12_ciphers>({.name = "tls12_ciphers", .help = "An OpenSSL cipher list for TLS 1.2.", .mosquitto = "ciphers"}),
    field<&Listener::tls13_ciphers>({.name = "tls13_ciphers", .help = "TLS 1.3 suites in order of preference, joined by colons. AES-GCM and ChaCha20-Poly1305 only.", .mosquitto = "ciphers_tls1.3"}),
    field<&Listener::connections_max>({.name = "connections_max", .help = "The most connections on this listener.", .min = 1, .max = many}),
    field<&Listener::qos_max>({.name = "qos_max", .help = "The highest QoS that clients may use.", .max = 2, .mosquitto = "max_qos"}),
    field<&Listener::topic_aliases_max>({.name = "topic_aliases_max", .help = "The most topic aliases that one client may set.", .max = UINT16_MAX, .mosquitto = "max_topic_alias"}),
};

constexpr std::array rule_fields{
    field<&RuleEntry::effect>({.name = "effect", .help = "Whether the rule allows or denies. A deny overrides every allow.", .choices = "allow|deny"}),
    field<&RuleEntry::identities>({.name = "identities", .help = "The identities that the rule applies to."}),
    field<&RuleEntry::roles>({.name = "roles", .help = "The roles that the rule applies to. With neither `identities` nor `roles`, it applies to everyone."}),
    field<&RuleEntry::publish>({.name = "publish", .help = "Topic filters for publishing. `{id}` stands for the client's identity."}),
    field<&RuleEntry::subscribe>({.name = "subscribe", .help = "Topic filters for subscribing, which may also use `{id}`. Each delivery is checked against them too."}),
};

constexpr std::array bridge_fields{
    field<&Bridge::name>({.name = "name", .help = "Required. Identifies the bridge in the log and the metrics, and identifies its stored queue."}),
    field<&Bridge::address>({.name = "address", .help = "Required. The remote broker, as `HOST` or `HOST:PORT`."}),
    field<&Bridge::fallback>({.name = "fallback", .help = "Further addresses, tried in order when `address` fails.", .is_ordered = true}),
    field<&Bridge::failover>({.name = "failover", .help = "After a link that has worked, `in_order` starts over at `address`, and `round_robin` goes on to the next. `prefer_first` also leaves a fallback as soon as `address` answers again.", .choices = "in_order|prefer_first|round_robin"}),
    field<&Bridge::bind>({.name = "bind", .help = "The IP address of the daemon's machine from which to connect."}),
    field<&Bridge::start>({.name = "start", .help = "`lazy` connects when `lazy_threshold` messages wait, and disconnects after `lazy_idle_s` without any. `once` makes a single attempt, until the next start.", .choices = "automatic|lazy|once"}),
    field<&Bridge::lazy_threshold>({.name = "lazy_threshold", .help = "How many waiting messages make a lazy bridge connect.", .min = 1, .max = many}),
    field<&Bridge::lazy_idle_s>({.name = "lazy_idle_s", .help = "How long a lazy bridge stays connected without a message.", .min = 1, .max = many}),
    field<&Bridge::version>({.name = "version", .help = "The MQTT version.", .choices = "3.1|3.1.1|5"}),
    field<&Bridge::client_id>({.name = "client_id", .help = "The client id at the remote broker. The default is `ternmq.` followed by the bridge's name."}),
    field<&Bridge::user_name>({.name = "user_name", .help = "The user name at the remote broker."}),
    field<&Bridge::password>({.name = "password", .help = "A file that holds the password, or `env:NAME`."}),
    field<&Bridge::clean_session>({.name = "clean_session", .help = "Asks the remote broker to keep no session while the bridge is disconnected."}),
    field<&Bridge::queue_while_down>({.name = "queue_while_down", .help = "Queues outgoing QoS 1 and 2 messages while the bridge is disconnected. With storage on, the queue is on disk."}),
    field<&Bridge::keep_alive_s>({.name = "keep_alive_s", .help = "The MQTT keep-alive. The bridge reconnects if it receives nothing for 1.5 times this long.", .min = 1, .max = UINT16_MAX}),
    field<&Bridge::retry_min_s>({.name = "retry_min_s", .help = "The delay before the first attempt to reconnect. It doubles after each failure.", .min = 1, .max = 86'400}),
    field<&Bridge::retry_max_s>({.name = "retry_max_s", .help = "The longest delay between attempts to reconnect.", .min = 1, .max = 86'400}),
    field<&Bridge::announce_as_bridge>({.name = "announce_as_bridge", .help = "With MQTT 3.1 and 3.1.1, asks the remote broker not to send the bridge's own messages back, as Mosquitto's `try_private` does."}),
    field<&Bridge::send_retain>({.name = "send_retain", .help = "Keeps the retain flag of outgoing messages."}),
    field<&Bridge::notify>({.name = "notify", .help = "Publishes a retained `1` on the local `notify_topic` when the bridge connects, and `0` when it disconnects."}),
    field<&Bridge::notify_remote>({.name = "notify_remote", .help = "Publishes that state on the remote broker too, with a will for the `0`."}),
    field<&Bridge::notify_topic>({.name = "notify_topic", .help = "The topic for the bridge's state. The default is `$SYS/broker/connection/CLIENT_ID/state`."}),
    field<&Bridge::packet_bytes_max>({.name = "packet_bytes_max", .help = "A larger outgoing packet is dropped and counted.", .min = 20, .max = 256 * mib}),
    field<&Bridge::receive_max>({.name = "receive_max", .help = "With MQTT 5, the most unacknowledged messages from the remote broker. 0 uses `limits.receive_max`.", .max = UINT16_MAX}),
    field<&Bridge::session_expiry_s>({.name = "session_expiry_s", .help = "With MQTT 5 and no `clean_session`, how long the remote broker keeps the session. 4294967295 means for ever.", .max = UINT32_MAX}),
    field<&Bridge::topic_aliases_max>({.name = "topic_aliases_max", .help = "With MQTT 5, the most topic aliases that the bridge uses when sending.", .max = UINT16_MAX}),
    field<&Bridge::transport>({.name = "transport", .help = "Whether the bridge's connection is encrypted.", .choices = "tls|plain"}),
    field<&Bridge::ca>({.name = "ca", .help = "Required for TLS without `psk`. The CA certificates that verify the remote broker.", .may_be_binary = true}),
    field<&Bridge::certificate>({.name = "certificate", .help = "A client certificate to log in with, followed by its intermediates.", .may_be_binary = true}),
    field<&Bridge::key>({.name = "key", .help = "The private key of the client certificate.", .may_be_binary = true}),
    field<&Bridge::verify_name>({.name = "verify_name", .help = "Checks that the remote broker's certificate matches the host that the bridge connects to."}),
    field<&Bridge::allow_tls12>({.name = "allow_tls12", .help = "Accepts TLS 1.2 as well as 1.3."}),
    field<&Bridge::alpn>({.name = "alpn", .help = "The ALPN protocol to ask for, which some cloud services need."}),
    field<&Bridge::tls12_ciphers>({.name = "tls12_ciphers", .help = "An OpenSSL cipher list for TLS 1.2."}),
    field<&Bridge::tls13_ciphers>({.name = "tls13_ciphers", .help = "TLS 1.3 suites in order of preference, joined by colons. AES-GCM and ChaCha20-Poly1305 only."}),
    field<&Bridge::psk_identity>({.name = "psk_identity", .help = "The name of `psk` at the remote broker."}),
    field<&Bridge::psk>({.name = "psk", .help = "A file that holds a pre-shared key in hex, or `env:NAME`. It takes the place of `ca`."}),
};

constexpr std::array bridge_topic_fields{
    field<&BridgeTopic::filter>({.name = "filter", .help = "The topic filter to forward. Each side's prefix is put in front of it."}),
    field<&BridgeTopic::direction>({.name = "direction", .help = "`out` forwards local messages to the remote broker, `in` forwards remote messages to this one, and `both` does both.", .choices = "out|in|both"}),
    field<&BridgeTopic::qos>({.name = "qos", .help = "The highest QoS with which messages are forwarded.", .max = 2}),
    field<&BridgeTopic::local_prefix>({.name = "local_prefix", .help = "The prefix of the topics on this broker."}),
    field<&BridgeTopic::remote_prefix>({.name = "remote_prefix", .help = "The prefix of the topics on the remote broker, in place of `local_prefix`."}),
};

constexpr std::array root_derived{
    field<&Config::dialect>({.name = "dialect", .choices = "ternmq|mosquitto"}),
};

constexpr std::array log_derived{
    field<&Logging::muted_levels>({.name = "muted_levels", .max = UINT8_MAX}),
    field<&Logging::syslog_facility>({.name = "syslog_facility", .max = 23, .needs_host = true}),
    field<&Logging::timestamp_format>({.name = "timestamp_format"}),
};

constexpr std::array listener_derived{
    field<&Listener::is_persistent_by_default>({.name = "is_persistent_by_default", .is_hidden = true}),
    field<&Listener::family>({.name = "family", .choices = "both|ipv4|ipv6"}),
    field<&Listener::require_certificate>({.name = "require_certificate"}),
    field<&Listener::allow_anonymous>({.name = "allow_anonymous"}),
    field<&Listener::allow_empty_client_id>({.name = "allow_empty_client_id"}),
    field<&Listener::user_name_as_client_id>({.name = "user_name_as_client_id"}),
    field<&Listener::assigned_id_prefix>({.name = "assigned_id_prefix"}),
    field<&Listener::sent_topic_aliases_max>({.name = "sent_topic_aliases_max", .max = UINT16_MAX}),
    field<&Listener::hides_metrics>({.name = "hides_metrics"}),
    field<&Listener::ignores_dynamic_accounts>({.name = "ignores_dynamic_accounts"}),
    field<&Listener::ignores_dynamic_rules>({.name = "ignores_dynamic_rules"}),
};

constexpr std::array bridge_derived{
    field<&Bridge::local_client_id>({.name = "local_client_id", .needs_host = true}),
};
// clang-format on

}  // namespace

std::vector<std::string_view> FieldSpec::all_choices() const {
  std::vector<std::string_view> all = split(choices, '|');
  if (!derived_choice.empty()) {
    all.push_back(derived_choice);
  }
  return all;
}

std::string_view FieldSpec::choice_for(bool value) const {
  return false_and_true.empty() ? "" : split(false_and_true, '|')[value ? 1 : 0];
}

constexpr Section<Config> root_section{"", {}, root_derived};
constexpr Section<Server> server_section{"server", server_fields};
constexpr Section<Logging> log_section{"log", log_fields, log_derived};
constexpr Section<Limits> limits_section{"limits", limits_fields};
constexpr Section<Access> access_section{"access", access_fields};
constexpr Section<Networking> network_section{"network", network_fields};
constexpr Section<Timekeeping> time_section{"time", time_fields};
constexpr Section<Storage> storage_section{"storage", storage_fields};
constexpr Section<Telemetry> telemetry_section{"telemetry", telemetry_fields};
constexpr Section<Listener> listener_section{"listener", listener_fields, listener_derived};
constexpr Section<RuleEntry> rule_section{"rule", rule_fields};
constexpr Section<Bridge> bridge_section{"bridge", bridge_fields, bridge_derived};
constexpr Section<BridgeTopic> bridge_topic_section{"topic", bridge_topic_fields};

}  // namespace ternmq::config
