// What clients, other brokers and operators send to a running broker.
#include <nlohmann/json.hpp>

#include "base/text.hpp"
#include "broker/admin/signed_command.hpp"
#include "broker/model/reserved_topics.hpp"
#include "broker/state/shared_state.hpp"
#include "ctl/support/packing.hpp"
#include "fuzz/stage.hpp"
#include "support/certificates.hpp"
#include "support/tls_wire.hpp"

namespace ternmq::fuzz {
namespace {

using namespace std::string_literals;
using namespace test;

enum class Act : std::uint8_t { send_packet, send_bytes, reconnect, wait, count };

Act act_of(Step& step) { return static_cast<Act>(step.byte() % std::to_underlying(Act::count)); }

// A packet gets its length here, so that a mutation inside it still reaches the parser.
std::string bytes_of(Act act, Step& step) {
  if (act == Act::send_bytes) {
    return step.text();
  }
  const unsigned first_byte = step.byte();
  return packet(first_byte, step.text());
}

std::string packet_step(int peer, const std::string& whole) {
  const std::size_t length_end = whole[1] < 0 ? 3 : 2;
  return head(Act::send_packet, peer, whole[0]) + whole.substr(length_end);
}

Inputs sample_packets(int version) {
  const auto if_v5 = [&](const std::string& properties) { return version == v5 ? properties : ""; };
  const std::string forwarded = if_v5(property("expiry", 5) + property("user", "a:b") + property("content_type", "t") +
                                      property("response_topic", "r") + property("correlation", "c"));
  return {
      encode(version, Connect{.id = "a",
                              .clean = false,
                              .keep_alive_s = 9,
                              .properties = if_v5(property("session_expiry", 9) + property("receive_max", 2) +
                                                  property("alias_max", 2)),
                              .will = Publish{.topic = "t/w", .payload = "gone", .qos = 1, .properties = forwarded}}),
      encode(version, Subscribe{{{"t/+", 2}, {"$share/g/t/#", 1}}, 1, if_v5(property("subscription", 7))}),
      encode(version, Publish{.topic = "t/1", .payload = "1", .properties = if_v5(property("alias", 1))}),
      encode(version, Publish{.topic = "t/2", .payload = "2", .qos = 1, .retain = true, .properties = forwarded}),
      encode(version, Publish{.topic = "t/3", .payload = "3", .qos = 2, .id = 2}),
      pubrel(2),
      puback(1),
      pubrec(3),
      pubcomp(3),
      pingreq(),
      encode(version, Unsubscribe{{"t/+"}}),
      disconnect(),
  };
}

Inputs mqtt_seeds() {
  Inputs seeds;
  for (const int version : {v31, v311, v5}) {
    Inputs steps{""};
    for (const std::string& whole : sample_packets(version)) {
      steps.push_back(packet_step(0, whole));
    }
    steps.insert(steps.end() - 3, {head(Act::reconnect, 0), head(Act::wait, 0, 3), steps[1]});
    for (const int setting : {0, 1}) {
      steps.front() = head(setting);
      seeds.push_back(script(steps));
    }
  }
  return seeds;
}

// The first byte chooses the dialect.
void run_mqtt(std::string_view input) {
  static const std::array configs{open_config(),
                                  config_of({{"mosquitto.conf", "listener 1883\nallow_anonymous true\n"}})};
  Stage stage(Step(input).pick(configs));
  std::array peers{Peer(stage.broker.open()), Peer(stage.broker.open()), Peer(stage.broker.open())};
  for (Step step : steps_of(input.substr(input.empty() ? 0 : 1))) {
    const Act act = act_of(step);
    Peer& peer = peers.at(step.byte() % peers.size());
    if (act == Act::reconnect) {
      peer = Peer(stage.broker.open());
    } else if (act == Act::wait) {
      stage.broker.advance(step.byte() * 250ms);
    } else {
      peer.send(bytes_of(act, step));
    }
    peer.read();
  }
  std::ranges::for_each(peers, &Peer::read);
  stage.finish();
}

Inputs bridge_seeds() {
  Inputs seeds;
  for (const int version : {v311, v5}) {
    const std::string properties = version == v5 ? u8(0) : "";
    Inputs steps{head(version == v5), packet_step(0, packet(0x20, u16(0) + properties)),
                 packet_step(0, packet(0x90, u16(1) + properties + u8(2)))};
    for (const std::string& whole : sample_packets(version) | std::views::drop(2)) {
      steps.push_back(packet_step(0, whole));
    }
    seeds.push_back(script(steps));
  }
  return seeds;
}

// The input is what the far broker says. Its first byte chooses the version.
void run_bridge(std::string_view input) {
  const auto bridged = [](const std::string& version) {
    return open_config("[[bridge]]\nname = 'b'\naddress = 'far'\ntransport = 'plain'\nretry_max_s = 1\nversion = '" +
                       version + "'\n[[bridge.topic]]\nfilter = 't/#'\ndirection = 'both'\nqos = 2\n");
  };
  static const std::array configs{bridged("3.1.1"), bridged("5")};
  Stage stage(Step(input).pick(configs));
  Peer local(stage.broker.open(), v5, {.id = "local"});
  std::unique_ptr<Wire> far;
  for (Step step : steps_of(input.substr(input.empty() ? 0 : 1))) {
    const Act act = act_of(step);
    if (far == nullptr || act == Act::reconnect) {
      far.reset();
      stage.broker.advance(2s);
      far = stage.broker.answer_dial();
    }
    local.send(encode(v5, Publish{.topic = "t/out", .qos = step.byte() % 3U}) + pubrel(1));
    if (act == Act::wait) {
      stage.broker.advance(step.byte() * 250ms);
    } else if (far != nullptr) {
      far->write(bytes_of(act, step));
      far->read();
    }
  }
  stage.finish();
}

constexpr std::string_view upgrade =
    "GET /mqtt HTTP/1.1\r\nHost: h\r\nUpgrade: websocket\r\nConnection: keep-alive, Upgrade\r\n"
    "Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\nSec-WebSocket-Protocol: mqtt\r\nSec-WebSocket-Version: 13\r\n\r\n";

enum class Door : std::uint8_t { http = 1, websocket, proxied };

void send_to(Door door, std::string_view opening, std::string_view input) {
  static const config::Config config =
      open_config(plain_listener("protocol = 'http'") + plain_listener("protocol = 'websocket'\nlogin = 'anonymous'") +
                  plain_listener("login = 'anonymous'\nproxy_from = ['127.0.0.0/8']"));
  Stage stage(config);
  const std::unique_ptr<Wire> wire = stage.broker.open("127.0.0.1", std::to_underlying(door));
  wire->write(std::string(opening));
  TERNMQ_ASSERT(opening.empty() || wire->read().value().starts_with("HTTP/1.1 101"));
  for (const Step& step : steps_of(input)) {
    wire->write(step.text());
    wire->read();
  }
  stage.finish();
}

// The first byte chooses the listener.
void run_http(std::string_view input) {
  Step step(input);
  const Door door = step.pick(std::array{Door::http, Door::websocket, Door::proxied});
  send_to(door, "", step.text());
}

Inputs http_seeds() {
  const std::string login = encode(v5, Connect{});
  return {
      head(0) + "GET /metrics HTTP/1.1\r\nHost: h\r\nAccept: */*\r\n\r\n",
      head(0) + "HEAD /health?x HTTP/1.0\r\n\r\n",
      head(1) + std::string(upgrade),
      head(2) + "PROXY TCP4 127.0.0.9 127.0.0.1 4000 1883\r\n" + login,
      head(2) + "PROXY TCP6 ::1 ::ffff:1.2.3.4 4000 1883\r\n" + login,
      head(2) + "\r\n\r\n\0\r\nQUIT\n\x21\x11"s + text(u32(0x7F00'0009) + u32(0x7F00'0001) + u32(7)) + login,
  };
}

void run_websocket(std::string_view input) { send_to(Door::websocket, upgrade, input); }

Inputs websocket_seeds() {
  const auto frame = [](unsigned first_byte, const std::string& payload) {
    const auto size = static_cast<unsigned>(payload.size());
    return u8(first_byte) + (size < 126 ? u8(0x80 | size) : u8(0xFE) + u16(size)) + u32(0) + payload;
  };
  Inputs frames;
  for (const std::string& whole : sample_packets(v5)) {
    frames.push_back(frame(0x82, whole));
  }
  const std::string large = encode(v5, Publish{"t/l", std::string(200, 'x')});
  frames.back() = frame(0x02, large) + frame(0x89, "ping") + frame(0x80, large) + frame(0x88, u16(1000));
  return {script(frames)};
}

enum class Request : std::uint8_t { question, signed_command, payload, history };

void run_commands(std::string_view input) {
  static const tls::Owned<EVP_PKEY> key(EVP_PKEY_Q_keygen(nullptr, nullptr, "ED25519"));
  static const ctl::Credential credential = client_certificate("boss");
  static const config::Config config =
      config_of(with_server_files({{"ternmq.toml", "[access]\nmanagement = ['boss']\nmanagement_keys = { boss = '" +
                                                       to_hex(ctl::public_key_of(*key)) + "' }\n" + tls_listener()}}));
  SimulatedDisk disk;
  const auto now_s = std::chrono::floor<std::chrono::seconds>(disk.wall_clock).count();
  Simulator simulator(config, 2, 1, &disk);
  Peer boss(std::make_unique<TlsWire>(simulator.open(), &credential), v5, {.id = "boss"});
  TERNMQ_ASSERT(boss.read().at(0).summary == "CONNACK 0x00");
  const std::string name(simulator.shared().metadata.find(broker::MetadataStore::Section::state, "broker"));
  for (std::uint64_t sequence = 0; Step step : steps_of(input)) {
    constexpr std::array topics{broker::console_topic, broker::management_topic, broker::management_topic,
                                broker::telemetry_request_topic};
    const auto kind = static_cast<Request>(step.byte() % topics.size());
    Publish request{std::string(topics.at(std::to_underlying(kind))), step.text()};
    if (kind == Request::signed_command) {
      const std::string command = broker::SignedCommand{name, ++sequence, now_s, now_s + 60, request.payload}.to_text();
      request.payload = to_hex(ctl::sign(*key, to_bytes(command)).value) + "\n" + command;
    }
    boss.send(encode(v5, request));
    const std::vector<Received> replies = boss.read();
    if (boss.is_closed) {
      return;
    }
    TERNMQ_ASSERT(replies.size() == 1);
    TERNMQ_ASSERT(kind == Request::history || nlohmann::json::accept(replies.front().message.value().payload));
  }
}

Inputs command_seeds() {
  Inputs seeds{head(Request::history) + "0 99 0 devices/#",
               head(Request::payload) + std::string(128, '0') + "\nternmq-command-1 b 1 2 3\nreload\n"};
  for (const char* const line : {"help", "status", "clients b 0", "client boss \"boss\"", "log 3", "log-level debug",
                                 "devices", "revoked", "accounts", "audit 2", "reset-time-floor", "reload"}) {
    seeds.push_back(head(Request::question) + line);
  }
  for (const char* const line :
       {"add-device a b", "remove-device a", "revoke serial=1F a-b certificate=0a1b2c3d:0x2:a", "unrevoke identity=1f",
        "remove-account ann", "forget-account ann", "disconnect a b", "delete-session boss", "delete-retained a/#",
        "configure 30\nTERNMQCF", "confirm", "reboot",
        "set-account ann $argon2id$v=19$m=8,t=1,p=1$c2FsdHNhbHQ$AAAAAAAAAAAAAAAAAAAAAA"}) {
    seeds.push_back(script({head(Request::signed_command) + line, head(Request::question) + "audit"}));
  }
  return seeds;
}

}  // namespace

std::vector<Target> broker_targets() {
  return {{"mqtt", run_mqtt, mqtt_seeds},
          {"bridge", run_bridge, bridge_seeds},
          {"http", run_http, http_seeds},
          {"websocket", run_websocket, websocket_seeds},
          {"commands", run_commands, command_seeds}};
}

}  // namespace ternmq::fuzz
