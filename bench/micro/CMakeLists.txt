find_package(benchmark REQUIRED)

include_directories(${PROJECT_SOURCE_DIR}/tests)

add_executable(ternmq-micro access.cpp codec.cpp handshake.cpp matching.cpp records.cpp scaling.cpp shard.cpp stack.cpp)
target_link_libraries(ternmq-micro PRIVATE ternmq_authority ternmq_broker ternmq_net benchmark::benchmark_main)
ternmq_link_optimised(ternmq-micro)
if(TARGET ternmq_renamed_memory_functions)
  target_sources(ternmq-micro PRIVATE memory.cpp)
  target_link_libraries(ternmq-micro PRIVATE ternmq_renamed_memory_functions)
endif()

# A process of its own, since it measures the resident set.
add_executable(ternmq-fleet fleet.cpp)
target_link_libraries(ternmq-fleet PRIVATE ternmq_authority ternmq_broker)
