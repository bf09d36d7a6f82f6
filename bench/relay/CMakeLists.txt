add_executable(ternmq-relay main.cpp ${PROJECT_SOURCE_DIR}/src/daemon/io/uring.cpp)
target_include_directories(ternmq-relay PRIVATE ${PROJECT_SOURCE_DIR}/bench)
target_link_libraries(ternmq-relay PRIVATE ternmq_host ternmq_mqtt PkgConfig::uring)
