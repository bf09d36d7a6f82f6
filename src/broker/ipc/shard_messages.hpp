// The messages that shards send each other. Between two shards, those on one lane arrive in the order of sending.
#pragma once
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "broker/ipc/admin_task.hpp"
#include "broker/model/session.hpp"
#include "mqtt/burst.hpp"

namespace ternmq::broker {

// The fixed part of a message that goes to another shard.
struct Forwarded {
  Publisher publisher;
  bool to_deliver = false;             // The receiver has subscribers.
  bool to_retain = false;              // The receiver owns the topic.
  std::optional<mqtt::Version> burst;  // The payload is a burst's packets, in this version.
  mqtt::BurstCount burst_count;
  record::MessageId stored_as = 0;
  bool must_be_kept = false;
};

// An admin request: a console line or a signed command.
struct Request {
  ShardIndex shard = 0;
  ConnectionId asker;
  std::string identity;
  Endpoint remote;
  bool is_signed = false;
  bool is_local = false;  // It came over the control socket.
  std::string text;
};

// Commands for dynamic security.
struct ControlRequest {
  ShardIndex shard = 0;
  ConnectionId asker;
  std::string user;
  std::string description;  // Of the connection, for the log.
  mqtt::Qos qos{};
  mqtt::PacketId packet_id{};
  std::string text;
};

struct ControlReply {
  std::shared_ptr<const ControlRequest> request;
  std::string response;
  bool concerns_asker = false;
  bool has_failed = false;
};

// Describes a full queue. A publish is refused only if one of the queue's readers is allowed to receive it.
struct FullQueue {
  struct Reader {
    Principal principal;
    std::string client_id;
  };

  ShardIndex shard = 0;
  SessionId session;  // None for a group.
  std::vector<Reader> readers;
};

// About a queue whose share is half used.
struct QueueWarning {
  std::string name;  // A client id, or a group's filter.
  std::uint32_t identity_key = 0;
  std::uint64_t percent = 0;
  std::string text;
};

// The reply to a `processed` barrier says that the asker's earlier messages were handled. A `synced` one adds that the
// answering shard's own earlier messages were too.
enum class BarrierKind : std::uint8_t { processed, synced };

namespace msg {

// A large message, passed by reference. Small ones are copied into the batch.
struct LargeMessage {
  Forwarded forwarded;
  MessageRef message;
  record::BodyId staged = 0;  // For the topic's owner.
};

struct InterestChanged {
  std::string filter;
  bool is_wanted;
  bool is_durable;
};

struct FullnessChanged {
  std::string filter;
  std::shared_ptr<const FullQueue> queue;
  bool is_full;
  bool no_local;
};

// A null `warning` withdraws it.
struct QueueWarningChanged {
  std::uint64_t number;
  std::shared_ptr<const QueueWarning> warning;
};

struct BarrierRequest {
  BarrierKind kind;
  BarrierId barrier_id;
};

struct BarrierReply {
  BarrierKind kind;
  BarrierId barrier_id;
  std::uint64_t last_retained_version;
};

struct ScanRequest {
  SessionId session;
  std::string filter;
  std::string cursor;
};

struct ScanPage {
  SessionId session;
  std::vector<MessageRef> messages;
  std::string cursor;  // The topic to continue from. Empty when the owner has no more.
};

// Asks a topic's owner whether a retained message of this size would fit. The connection is held meanwhile.
struct RoomRequest {
  ConnectionId connection;
  std::string topic;
  std::size_t bytes;
};

struct RoomReply {
  ConnectionId connection;
  bool has_room;
};

// Also sent whenever the member goes online or offline.
struct GroupJoin {
  struct Details {
    std::string name;
    Principal principal;
    std::string client_id;
    bool is_durable;
  };
  MembershipId membership;
  std::uint32_t window;  // 0 while it is offline.
  std::unique_ptr<Details> details;
};

struct GroupLeave {
  MembershipId membership;
};

struct GroupLeft {
  MembershipId membership;
};

// The group's queue has outgrown its share of the memory, so the member's session must end.
struct GroupOverrun {
  MembershipId membership;
};

struct GroupDelivery {
  MembershipId membership;
  MessageRef message;
  std::uint32_t order;
  record::Dequeue entry;
};

// Frees a place in the member's window. If `returned` is set, the member returns that message to the group.
struct GroupSettled {
  MembershipId membership;
  MessageRef returned;
  std::uint32_t order = 0;
  record::EntryId entry = 0;
  std::string name;
};

// None of the sender's recipients of this topic keeps up with the publisher.
struct HoldRequest {
  ConnectionId connection;
  std::string topic;
};

// Asks whether any of the receiver's recipients of this topic keeps up. The connection is on the sending shard.
struct HoldProbe {
  ConnectionId connection;
  std::string topic;
};

struct HoldEnd {
  ConnectionId connection;
};

// The publisher's QoS 0 messages are being queued on disk while storage is behind.
struct FeedsSlowDisk {
  ConnectionId connection;
};

struct Handover {
  struct State {
    DetachedSocket socket{};
    ListenerIndex listener = 0;
    Endpoint remote;
    std::unique_ptr<TlsChannel> tls;
    std::unique_ptr<PendingConnect> connect_info;
    Buffer tls_input;
    Buffer input;
    Buffer tls_output;
    std::unique_ptr<WebState> web;
    bool input_ended = false;
  };
  std::unique_ptr<State> state;
};

// The sender has finished one more stage of restoring what was stored.
struct Restored {
  std::uint8_t stage;
};

// The sender has done what must come before the first login.
struct ShardReady {};

struct AdminRequest {
  std::shared_ptr<const Request> request;
};

struct Reply {
  ConnectionId asker;
  std::string json;
};

struct ControlRequest {
  std::shared_ptr<const broker::ControlRequest> request;
};

struct ControlReply {
  std::unique_ptr<broker::ControlReply> reply;
};

struct RunAdminTask {
  std::shared_ptr<const AdminTask> task;
};

struct AdminTaskDone {
  std::unique_ptr<AdminTaskResult> result;
};

// A device has connected or, if `connect_info` is null, disconnected.
struct DevicePresence {
  std::string identity;
  std::unique_ptr<Device> connect_info;
};

// A client has logged in with the will that has this key: see `StoredWills`.
struct WillRenewed {
  std::uint64_t key;
};

// The sender is shutting down, and will forward no more messages from clients.
struct Stopping {};

}  // namespace msg

using ShardMessage =
    std::variant<msg::LargeMessage, msg::InterestChanged, msg::FullnessChanged, msg::BarrierRequest, msg::BarrierReply,
                 msg::ScanRequest, msg::ScanPage, msg::GroupJoin, msg::GroupLeave, msg::GroupLeft, msg::GroupDelivery,
                 msg::GroupSettled, msg::Handover, msg::Restored, msg::ShardReady, msg::AdminRequest, msg::Reply,
                 msg::RunAdminTask, msg::AdminTaskDone, msg::DevicePresence, msg::Stopping, msg::RoomRequest,
                 msg::RoomReply, msg::HoldRequest, msg::HoldProbe, msg::HoldEnd, msg::FeedsSlowDisk,
                 msg::QueueWarningChanged, msg::GroupOverrun, msg::WillRenewed, msg::ControlRequest, msg::ControlReply>;

}  // namespace ternmq::broker
