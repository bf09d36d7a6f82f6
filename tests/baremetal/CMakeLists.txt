# Built again for the host, so that the sanitizers see them.
set(metal ${PROJECT_SOURCE_DIR}/src/platform/baremetal)
add_library(ternmq_metal_on_host OBJECT
  ${metal}/heap.cpp ${metal}/jitter.cpp ${metal}/switchboard.cpp ${metal}/x86_64/memory_functions.cpp)
target_link_libraries(ternmq_metal_on_host PUBLIC ternmq_net)
set_target_properties(ternmq_metal_on_host PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
set_source_files_properties(${metal}/x86_64/memory_functions.cpp PROPERTIES COMPILE_OPTIONS -fno-builtin COMPILE_DEFINITIONS
  "memcpy=unikernel_memcpy;memmove=unikernel_memmove;memset=unikernel_memset;memcmp=unikernel_memcmp")

target_sources(ternmq-tests PRIVATE machinery_test.cpp)
target_link_libraries(ternmq-tests PRIVATE ternmq_metal_on_host)
