# The tests issue their certificates and pack their configurations with this too.
add_library(ternmq_authority STATIC ctl/support/authority.cpp ctl/support/packing.cpp)
target_include_directories(ternmq_authority PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(ternmq_authority PUBLIC ternmq_tls)

add_executable(ternmq-ctl
  ctl/client/broker_connection.cpp ctl/client/console.cpp ctl/commands/acl_command.cpp ctl/commands/cert_command.cpp
  ctl/commands/config_command.cpp ctl/commands/console_command.cpp ctl/commands/disk_backup.cpp
  ctl/commands/disk_change.cpp ctl/commands/disk_report.cpp ctl/commands/import_command.cpp
  ctl/commands/keygen_command.cpp ctl/commands/manage_command.cpp ctl/commands/passwd_command.cpp
  ctl/commands/release_command.cpp ctl/commands/telemetry_command.cpp ctl/commands/top_command.cpp
  ctl/import/imported_config.cpp ctl/import/imported_rules.cpp ctl/main.cpp ctl/support/describe.cpp
  ctl/support/store_location.cpp ctl/support/save_file.cpp ctl/support/signing_key.cpp ctl/support/terminal.cpp
  ctl/support/toml_text.cpp)
target_link_libraries(ternmq-ctl PRIVATE ternmq_authority ternmq_broker ternmq_config_load ternmq_host_storage
                                         CLI11::CLI11 nlohmann_json::nlohmann_json)
# Its own code is not performance-critical, and compiles twice as fast at -O1.
target_compile_options(ternmq-ctl PRIVATE $<$<CONFIG:Release>:-O1>)

add_executable(ternmq-load
  loadgen/client.cpp loadgen/connections.cpp loadgen/worker_pool.cpp loadgen/flows.cpp loadgen/issuer.cpp loadgen/main.cpp
  loadgen/usage_meter.cpp loadgen/packets.cpp loadgen/report.cpp loadgen/retained.cpp loadgen/surge.cpp
  loadgen/tls_client.cpp loadgen/websocket_client.cpp)
target_link_libraries(ternmq-load PRIVATE ternmq_authority ternmq_host Boost::headers CLI11::CLI11
                                          nlohmann_json::nlohmann_json Threads::Threads)
if(TERNMQ_SANITIZE MATCHES "thread" AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  target_compile_options(ternmq-load PRIVATE -Wno-tsan) # Asio fences its handlers, but hands them over under a mutex.
endif()

ternmq_link_with_map(ternmq-ctl)
ternmq_link_with_map(ternmq-load)
install(TARGETS ternmq-ctl ternmq-load)
