ternmq_core_library(ternmq_net
  host/autoconfig.cpp host/dhcp_client.cpp host/dialer.cpp host/resolver.cpp host/stack.cpp link/link.cpp
  link/link_discovery.cpp link/multicast_groups.cpp link/neighbours.cpp tcp/congestion.cpp tcp/reassembly_queue.cpp
  tcp/scoreboard.cpp tcp/sender.cpp tcp/sender_recovery.cpp tcp/tcp.cpp tcp/tcp_connect.cpp tcp/tcp_handshake.cpp
  tcp/tcp_input.cpp tcp/tcp_output.cpp tcp/tcp_secrets.cpp wire/checksum.cpp wire/dhcp_wire.cpp wire/discovery_wire.cpp
  wire/dns_wire.cpp wire/tcp_wire.cpp wire/types.cpp wire/wire.cpp)
target_link_libraries(ternmq_net PUBLIC ternmq_base)

# A separate library, because NTS needs TLS.
ternmq_core_library(ternmq_time wire/ntp_wire.cpp time/time_client.cpp time/time_server.cpp)
target_link_libraries(ternmq_time PUBLIC ternmq_net ternmq_tls)
