# The tests issue their certificates and pack their configurations with this too.
add_library(ternmq_authority STATIC ctl/authority.cpp ctl/packing.cpp)
target_include_directories(ternmq_authority PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(ternmq_authority PUBLIC ternmq_tls)

add_executable(ternmq-ctl
  ctl/acl_command.cpp ctl/broker_connection.cpp ctl/cert_command.cpp ctl/config_command.cpp ctl/console.cpp
  ctl/console_command.cpp ctl/describe.cpp ctl/disk_backup.cpp
  ctl/disk_change.cpp ctl/disk_report.cpp ctl/import_command.cpp
  ctl/imported_config.cpp ctl/imported_rules.cpp ctl/main.cpp ctl/manage_command.cpp ctl/passwd_command.cpp
  ctl/place.cpp ctl/release_command.cpp ctl/save_file.cpp ctl/signing_key.cpp ctl/telemetry_command.cpp ctl/terminal.cpp
  ctl/toml_text.cpp ctl/top_command.cpp)
target_link_libraries(ternmq-ctl PRIVATE ternmq_authority ternmq_broker ternmq_config_load ternmq_host_storage
                                         CLI11::CLI11 nlohmann_json::nlohmann_json)
# Its own code is never hot, and takes half as long to compile this way.
target_compile_options(ternmq-ctl PRIVATE $<$<CONFIG:Release>:-O1>)

add_executable(ternmq-load
  loadgen/client.cpp loadgen/connections.cpp loadgen/crew.cpp loadgen/flows.cpp loadgen/issuer.cpp loadgen/main.cpp
  loadgen/meter.cpp loadgen/packets.cpp loadgen/report.cpp loadgen/retained.cpp loadgen/surge.cpp
  loadgen/tls_client.cpp)
target_link_libraries(ternmq-load PRIVATE ternmq_authority ternmq_host Boost::headers CLI11::CLI11
                                          nlohmann_json::nlohmann_json Threads::Threads)
if(TERNMQ_SANITIZE MATCHES "thread" AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  target_compile_options(ternmq-load PRIVATE -Wno-tsan) # Asio fences its handlers, but hands them over under a mutex.
endif()

ternmq_link_with_map(ternmq-ctl)
ternmq_link_with_map(ternmq-load)
install(TARGETS ternmq-ctl ternmq-load)
