# Built again for the host, so that the sanitizers see them.
set(unikernel ${PROJECT_SOURCE_DIR}/src/unikernel)
add_library(ternmq_unikernel_on_host OBJECT ${unikernel}/sys/heap.cpp ${unikernel}/sys/jitter.cpp
                                        ${unikernel}/network/flow_steering.cpp)
target_link_libraries(ternmq_unikernel_on_host PUBLIC ternmq_net)
set_target_properties(ternmq_unikernel_on_host PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

target_sources(ternmq-tests PRIVATE machinery_test.cpp)
target_link_libraries(ternmq-tests PRIVATE ternmq_unikernel_on_host ternmq_renamed_memory_functions)
