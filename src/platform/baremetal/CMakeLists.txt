add_library(ternmq_ring3_start OBJECT runtime/cxx_failures.cpp runtime/start.cpp x86_64/memory_functions.cpp)
target_include_directories(ternmq_ring3_start PUBLIC ${PROJECT_SOURCE_DIR}/src)
# Without -fno-builtin, the compiler would turn the loops of memmove into calls of memmove.
target_compile_options(ternmq_ring3_start PRIVATE ${freestanding_flags} -O2 -fno-stack-protector -fno-builtin)

ternmq_ring3_program(ternmq-unikernel
  address_board.cpp console_log.cpp dma.cpp entropy.cpp flow_digest.cpp heap.cpp image_config.cpp jitter.cpp main.cpp
  memory_plan.cpp net_queues.cpp network_card.cpp pci.cpp shard_loop.cpp status.cpp switchboard.cpp virtio_device.cpp
  virtqueue.cpp runtime/absent.cpp runtime/allocation.cpp runtime/format.cpp runtime/system.cpp runtime/threads.cpp)

# Of libstdc++ only the containers' few functions are taken. Its archive would bring the unwinder and the locales.
set(container_objects hashtable_c++0x.o list.o tree.o)
execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=libstdc++.a OUTPUT_VARIABLE static_libstdcxx
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
execute_process(COMMAND ${CMAKE_AR} xo ${static_libstdcxx} ${container_objects}
                WORKING_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR} COMMAND_ERROR_IS_FATAL ANY)
list(TRANSFORM container_objects PREPEND ${CMAKE_CURRENT_BINARY_DIR}/)

# The daemon's own archives, named as files so that the shared libraries that they ask for stay out.
set(archives ternmq_net ternmq_broker ternmq_tls ternmq_config ternmq_mqtt ternmq_base)
list(TRANSFORM archives REPLACE ".+" "$<TARGET_FILE:\\0>" OUTPUT_VARIABLE archive_files)
add_dependencies(ternmq-unikernel ${archives})
target_link_libraries(ternmq-unikernel PRIVATE ${archive_files} ${STATIC_LIBSSL} ${STATIC_LIBCRYPTO} ${container_objects}
                      ${MUSL_LIBC} gcc)
ternmq_link_optimised(ternmq-unikernel)
