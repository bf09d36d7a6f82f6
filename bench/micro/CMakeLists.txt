find_package(benchmark REQUIRED)

add_executable(ternmq-micro codec.cpp matching.cpp records.cpp shard.cpp)
target_link_libraries(ternmq-micro PRIVATE ternmq_broker ternmq_tls benchmark::benchmark_main)
ternmq_link_optimised(ternmq-micro)
