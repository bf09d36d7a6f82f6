ternmq_core_library(ternmq_net
  autoconfig.cpp checksum.cpp congestion.cpp dhcp_client.cpp dhcp_wire.cpp dialer.cpp discovery_wire.cpp dns_wire.cpp
  inbox.cpp link.cpp link_discovery.cpp lookup.cpp memberships.cpp neighbours.cpp scoreboard.cpp sender.cpp
  sender_recovery.cpp stack.cpp tcp.cpp tcp_connect.cpp tcp_handshake.cpp tcp_input.cpp tcp_output.cpp tcp_secrets.cpp
  tcp_wire.cpp types.cpp wire.cpp)
target_link_libraries(ternmq_net PUBLIC ternmq_base)

# Apart, because NTS needs TLS.
ternmq_core_library(ternmq_time ntp_wire.cpp time_client.cpp time_server.cpp)
target_link_libraries(ternmq_time PUBLIC ternmq_net ternmq_tls)
