set(borrowed ../net/host.cpp ../sim/simulated_disk.cpp ../sim/simulated_storage.cpp ../sim/simulator.cpp
             ../support/certificates.cpp ../support/packets.cpp ../support/tls_wire.cpp)
# Only the presets that use clang can link it. The others know how it is compiled, for clang-tidy.
add_executable(ternmq-fuzz EXCLUDE_FROM_ALL access_target.cpp broker_targets.cpp config_targets.cpp main.cpp
               network_targets.cpp storage_targets.cpp time_targets.cpp tls_targets.cpp)
add_library(ternmq_fuzz_support OBJECT EXCLUDE_FROM_ALL ${borrowed})
set_target_properties(ternmq_fuzz_support PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
target_include_directories(ternmq_fuzz_support PUBLIC ..)
target_link_libraries(ternmq_fuzz_support PUBLIC ternmq_authority ternmq_broker ternmq_config_load ternmq_import
                      ternmq_time ternmq_worker nlohmann_json::nlohmann_json Threads::Threads)
# The simulator derives from a class of the core, which has no type information. Only the product guides the search.
target_compile_options(ternmq_fuzz_support PUBLIC -fno-rtti)
if(CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  target_compile_options(ternmq_fuzz_support PUBLIC -fno-sanitize=fuzzer-no-link
                         -fno-sanitize-coverage=inline-8bit-counters,pc-table)
endif()
target_link_libraries(ternmq-fuzz PRIVATE ternmq_fuzz_support)
target_link_options(ternmq-fuzz PRIVATE -fsanitize=fuzzer LINKER:--wrap=crc32_z)
