// The state of one network connection. An idle one owns no buffer.
#pragma once
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "base/address.hpp"
#include "base/containers/ring_queue.hpp"
#include "base/containers/timer_wheel.hpp"
#include "broker/model/login_basis.hpp"
#include "broker/model/message.hpp"
#include "broker/model/principal.hpp"
#include "mqtt/encode.hpp"
#include "platform/crypto.hpp"
#include "platform/store.hpp"

namespace ternmq::broker {

struct Session;

// Numbers a barrier with other shards. 0 waits for nothing.
using BarrierId = std::uint64_t;

// A compact record of a login's credentials, so that they can be checked again when the settings change.
struct CredentialDigest {
  // Digest of the certificate's serial number. Without a certificate, it is taken from the pre-shared key, the
  // password's hash or the token's key.
  Digest serial = 0;
  std::uint32_t secret = 0;          // The start of the password's hash.
  std::uint32_t end_s = UINT32_MAX;  // When its token or its certificate expires, if either does.
  std::uint16_t login_basis = 0;     // An index into the `Authenticator`'s list of `LoginBasis`.
  config::Login login = config::Login::certificate;
  config::Role role_in_certificate = config::Role::device;
  bool ends_with_token = false;
};

// The result of checking a CONNECT's password. It no longer applies once a reload or a command has changed the hash.
struct PasswordVerdict {
  config::PasswordHash hash;
  bool matches = false;
};

// What is known of a client between its handshake and its CONNACK. It may change shards.
struct PendingConnect {
  TlsPeer certificate;
  std::vector<std::uint8_t> packet;
  mqtt::Connect connect;  // Borrows `packet`.
  Principal principal;
  CredentialDigest credentials;
  LoginBasis login_basis;
  std::unique_ptr<PasswordVerdict> verdict;
  std::string session_key;
  std::string mounted_will_topic;
  std::string origin_refusal;  // Set for a web page that may log in only with a password or a token.
  bool has_assigned_id = false;
};

// What an acknowledgement waits for: a `processed` barrier with other shards, and the disk.
struct AckDependency {
  BarrierId barrier_id = 0;
  BatchSeq mark = 0;
};

struct PendingAcknowledgement {
  AckDependency waits_for;
  mqtt::Acknowledgement packet;
};

// The state of an HTTP exchange or a WebSocket. It may move between shards, so its buffers belong to no pool.
struct WebState {
  Buffer received;                     // Not parsed yet.
  Buffer replies;                      // Whole responses and frames, which go before the next packets.
  std::uint64_t payload_left = 0;      // Unread bytes of the current frame.
  std::array<std::uint8_t, 4> mask{};  // Rotated so that it starts at the next byte.
  bool is_fragmented = false;
  bool has_sent_close = false;

  [[nodiscard]] bool is_idle() const {
    return received.empty() && replies.empty() && payload_left == 0 && !is_fragmented;
  }
};

// Whether the retained store has room for the next PUBLISH in a connection's input.
enum class RetainedRoom : std::uint8_t { unasked, asked, found, missing };

// Exists only while bytes or acknowledgements are on their way through the connection.
struct IoBuffers : Pinned {
  explicit IoBuffers(BlockPool* its_pool) : pool(its_pool) {}

  BlockPool* pool;
  Buffer output{pool};          // Packets to send.
  Buffer tls_output{pool};      // TLS records to send.
  Buffer tls_input{pool};       // Received TLS records that are not decrypted yet.
  Buffer input{pool};           // Received plaintext that is not handled yet.
  Buffer deferred_input{pool};  // Whole packets, put aside while the connection is held. They come before `input`.
  Buffer suback{pool};          // A SUBACK, delayed until every shard knows the filters. Later input waits too.
  RingQueue<PendingAcknowledgement> pending{pool};
  std::unique_ptr<WebState> web;

  BatchSeq commit_seq = 0;     // `output` is not sent until the journal is durable up to this batch.
  bool awaits_commit = false;  // While set, no message is added, or `commit_seq` could keep advancing.
  RetainedRoom retained_room = RetainedRoom::unasked;

  // A large payload is sent in pieces from its message. It belongs after the first `stream_at` bytes of `output`.
  MessageRef streamed;
  Bytes stream_rest;
  std::size_t stream_at = 0;

  void drop_input() {
    tls_input.clear();
    input.clear();
    deferred_input.clear();
  }
  [[nodiscard]] bool has_output() const { return !output.empty() || !tls_output.empty() || streamed; }
  [[nodiscard]] std::size_t received_bytes() const {
    return tls_input.size() + input.size() + deferred_input.size() + (web != nullptr ? web->received.size() : 0);
  }
};

struct TopicAliases {
  std::map<std::uint16_t, std::string> received;
  std::map<std::string, std::uint16_t, std::less<>> sent;
  std::uint16_t sent_max = 0;
};

enum class Phase : std::uint8_t { handshaking, awaiting_connect, logging_in, moving, connected, closing };

struct Connection : Timer {
  Connection(ConnectionId its_id, ListenerIndex its_listener, const Endpoint& its_remote)
      : id(its_id), listener(its_listener), remote(its_remote) {}

  ConnectionId id;
  Session* session = nullptr;  // Set exactly while the phase is `connected`.
  Pooled<IoBuffers> io_buffers;
  std::unique_ptr<TlsChannel> tls;
  std::unique_ptr<PendingConnect> connect_info;
  std::unique_ptr<TopicAliases> aliases;
  RunTime last_heard;
  CredentialDigest credentials;
  mqtt::Peer peer;
  std::uint32_t since_s = 0;  // Its login, in seconds since the Unix epoch.
  Socket socket{};
  std::uint32_t holds = 0;  // The number of holds on it. Any hold pauses its incoming messages.
  ListenerIndex listener;
  Endpoint remote;
  std::uint16_t keep_alive_s = 0;
  std::uint16_t send_window = 0;
  Phase phase : 3 = Phase::awaiting_connect;
  std::uint8_t output_size_bits : 5 = 0;  // Of the last flush: a guess for the next buffer's size.
  // `MemoryReaper` sets these three, and progress clears them.
  bool is_stuck_sending : 1 = false;
  bool is_stuck_receiving : 1 = false;
  bool is_stuck_acknowledging : 1 = false;

  bool is_dirty : 1 = false;  // On the list to flush, with `io_buffers` set.
  bool is_sending : 1 = false;
  bool send_failed : 1 = false;
  bool has_finished_sending : 1 = false;
  bool is_paused : 1 = false;
  bool input_ended : 1 = false;  // No more input is read, but buffered input is still handled.
  bool socket_ended : 1 = false;
  bool awaits_handshake_turn : 1 = false;
  bool is_being_drained : 1 = false;
  bool is_inbound_bridge : 1 = false;   // Another broker's bridge, connected as a client.
  bool is_outbound_bridge : 1 = false;  // One of our bridges: this broker is the client.
  bool is_registered : 1 = false;
  bool is_web : 1 = false;
  bool is_upgraded : 1 = false;
  bool awaits_proxy_header : 1 = false;
  bool asked_for_session_expiry : 1 = false;
  bool is_mounted : 1 = false;           // Its listener has a mount point.
  bool awaits_confirmation : 1 = false;  // A bridge sends no message until the last one is confirmed.
};
static_assert(sizeof(Connection) <= 152, "every idle client pays for a further word");

// As in: client "meter-7" at 10.0.0.7:50412
std::string describe(const Connection& connection);

// Whether the broker is delaying its input, or acknowledgements for it.
[[nodiscard]] bool is_blocked(const Connection& connection);

// Where a message came in. A will has no connection.
struct Publisher {
  ShardIndex shard = 0;
  ConnectionId connection;
};

}  // namespace ternmq::broker
