find_package(benchmark REQUIRED)

add_executable(ternmq-micro codec.cpp matching.cpp records.cpp)
target_link_libraries(ternmq-micro PRIVATE ternmq_tls benchmark::benchmark_main)
