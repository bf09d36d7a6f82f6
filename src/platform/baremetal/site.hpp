// All that the unikernel's shards share, beyond the broker's own Commons.
#pragma once
#include "broker/commons.hpp"
#include "net/stack.hpp"
#include "platform/baremetal/address_board.hpp"
#include "platform/baremetal/console_log.hpp"
#include "platform/baremetal/disk_storage.hpp"
#include "platform/baremetal/flow_digest.hpp"
#include "platform/baremetal/image_supervisor.hpp"
#include "platform/baremetal/network_card.hpp"
#include "platform/baremetal/switchboard.hpp"

namespace ternmq::metal {

struct Site {
  const config::Config& config;  // As at the start. Its ports and addresses stay until the next.
  ImageSupervisor& supervisor;
  ConsoleLog& log;
  NetworkCard& card;
  broker::Commons& commons;
  Switchboard& switchboard;
  AddressBoard& board;
  Fibers& fibers;
  DiskStorage* storage;  // Null without a disk.
  net::Settings network;
  FlowDigest::Key digest_key;
};

}  // namespace ternmq::metal
