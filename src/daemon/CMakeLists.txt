# What the tools share with the daemon.
add_library(ternmq_host STATIC os/host_files.cpp os/process.cpp os/replace_file.cpp)
target_link_libraries(ternmq_host PUBLIC ternmq_config)

add_library(ternmq_host_storage STATIC
  storage/backup_pipe.cpp storage/data_directory.cpp storage/image_file.cpp storage/mosquitto_import.cpp
  storage/mosquitto_sqlite.cpp storage/storage_threads.cpp storage/worker_process.cpp)
target_link_libraries(ternmq_host_storage PUBLIC ternmq_host ternmq_import ternmq_worker PkgConfig::seccomp
                                                 Threads::Threads)

add_executable(ternmq
  daemon.cpp daemon_supervisor.cpp io/asio_loop.cpp io/dialer.cpp io/event_loop.cpp io/listening.cpp io/uring.cpp
  io/uring_loop.cpp log/daemon_log.cpp log/log_destination.cpp log/log_writers.cpp main.cpp new_security_file.cpp
  options.cpp os/background_thread.cpp os/huge_pages.cpp os/launcher.cpp os/memory_use.cpp os/sandbox.cpp
  storage/daemon_storage.cpp watchdog.cpp)
if(TERNMQ_SANITIZE)
  target_compile_definitions(ternmq PRIVATE TERNMQ_IS_SANITIZED=true)
else()
  target_compile_definitions(ternmq PRIVATE TERNMQ_IS_SANITIZED=false)
endif()
# If its operator delete is inlined, GCC warns that free does not match new.
set_source_files_properties(os/memory_use.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_link_libraries(ternmq PRIVATE ternmq_broker ternmq_config_load ternmq_host_storage ternmq_tls Boost::headers
                                     CLI11::CLI11 PkgConfig::uring spdlog::spdlog Threads::Threads)
if(TERNMQ_SANITIZE MATCHES "thread" AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  set_source_files_properties(io/asio_loop.cpp PROPERTIES COMPILE_OPTIONS -Wno-tsan) # For Asio's own fences.
endif()
ternmq_link_optimised(ternmq)
ternmq_link_with_map(ternmq)
install(TARGETS ternmq)
