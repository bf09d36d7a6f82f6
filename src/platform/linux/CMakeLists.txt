# What the tools share with the daemon.
add_library(ternmq_host STATIC host_files.cpp process.cpp)
target_link_libraries(ternmq_host PUBLIC ternmq_config)

add_library(ternmq_host_storage STATIC backup_pipe.cpp data_directory.cpp image_file.cpp mosquitto_import.cpp
                                       storage_threads.cpp worker_process.cpp)
target_link_libraries(ternmq_host_storage PUBLIC ternmq_host ternmq_import ternmq_worker PkgConfig::seccomp
                                                 Threads::Threads)

add_executable(ternmq asio_loop.cpp background_thread.cpp confinement.cpp daemon.cpp daemon_log.cpp daemon_storage.cpp
                      daemon_supervisor.cpp dialer.cpp event_loop.cpp listening.cpp log_destination.cpp log_writers.cpp
                      huge_pages.cpp main.cpp memory_use.cpp options.cpp uring.cpp uring_loop.cpp watchdog.cpp)
if(TERNMQ_SANITIZE)
  target_compile_definitions(ternmq PRIVATE TERNMQ_IS_SANITIZED=true)
else()
  target_compile_definitions(ternmq PRIVATE TERNMQ_IS_SANITIZED=false)
endif()
# Where it is inlined, GCC takes its free for a mismatch with new.
set_source_files_properties(memory_use.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_link_libraries(ternmq PRIVATE ternmq_broker ternmq_config_load ternmq_host_storage ternmq_tls Boost::headers
                                     CLI11::CLI11 PkgConfig::uring spdlog::spdlog Threads::Threads)
if(TERNMQ_SANITIZE MATCHES "thread" AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  set_source_files_properties(asio_loop.cpp PROPERTIES COMPILE_OPTIONS -Wno-tsan) # For Asio's own fences.
endif()
ternmq_link_optimised(ternmq)
ternmq_link_with_map(ternmq)
install(TARGETS ternmq)
