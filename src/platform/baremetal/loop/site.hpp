// All that the unikernel's shards share, beyond the broker's own SharedState.
#pragma once
#include "broker/state/shared_state.hpp"
#include "net/host/stack.hpp"
#include "platform/baremetal/drivers/network_card.hpp"
#include "platform/baremetal/loop/image_supervisor.hpp"
#include "platform/baremetal/network/address_broadcast.hpp"
#include "platform/baremetal/network/flow_digest.hpp"
#include "platform/baremetal/network/flow_steering.hpp"
#include "platform/baremetal/storage/disk_storage.hpp"
#include "platform/baremetal/sys/console_log.hpp"

namespace ternmq::metal {

struct Site {
  const config::Config& config;  // As at the start. Its ports and addresses stay until the next.
  ImageSupervisor& supervisor;
  ConsoleLog& log;
  NetworkCard& card;
  broker::SharedState& shared;
  FlowSteering& steering;
  AddressBroadcast& board;
  Fibers& fibers;
  DiskStorage* storage;  // Null without a disk.
  net::Settings network;
  FlowDigest::Key digest_key;
};

}  // namespace ternmq::metal
