set(borrowed ../net/host.cpp ../sim/simulated_disk.cpp ../sim/simulated_storage.cpp ../support/packets.cpp
             ${PROJECT_SOURCE_DIR}/src/unikernel/network/flow_steering.cpp)
add_executable(ternmq-simulate ${borrowed}
  quiet_phase.cpp client_host.cpp device.cpp main.cpp model.cpp model_required.cpp model_delivery.cpp model_retained.cpp
  server.cpp server_faults.cpp settings.cpp shard_host.cpp fault_phase.cpp world.cpp)
set_target_properties(ternmq-simulate PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
set_source_files_properties(${borrowed} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_include_directories(ternmq-simulate PRIVATE ..)
# It derives from a class of the core, which has no type information.
target_compile_options(ternmq-simulate PRIVATE -fno-rtti $<$<CONFIG:Release>:-O1>)
target_link_libraries(ternmq-simulate PRIVATE ternmq_broker ternmq_config_load ternmq_net ternmq_storage ternmq_tls
                                              ternmq_worker Threads::Threads)

# No two of its threads ever run at once, so TSan has nothing to find.
if(NOT TERNMQ_SANITIZE STREQUAL "thread")
  set(name system)
  if(TERNMQ_SANITIZE)
    set(name system-long)
  endif()
  add_test(NAME ${name} COMMAND ternmq-simulate)
  set_tests_properties(${name} PROPERTIES TIMEOUT 1500)
endif()
