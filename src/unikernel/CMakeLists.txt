add_library(ternmq_ring3_start OBJECT runtime/cxx_failures.cpp runtime/start.cpp sys/memory_functions.cpp)
target_include_directories(ternmq_ring3_start PUBLIC ${PROJECT_SOURCE_DIR}/src)
# Without -fno-builtin, the compiler would turn the loops of memmove into calls of memmove.
target_compile_options(ternmq_ring3_start PRIVATE ${freestanding_flags} -O2 -fno-stack-protector -fno-builtin)

add_library(ternmq_ring3_runtime OBJECT sys/heap.cpp runtime/absent.cpp runtime/allocation.cpp runtime/glibc.cpp
                                        runtime/libstdcxx.cpp)
target_link_libraries(ternmq_ring3_runtime PUBLIC ternmq_ring3_start)
target_compile_options(ternmq_ring3_runtime PRIVATE ${freestanding_flags})
# These files define functions that the system's headers declare differently, so each is compiled alone.
file(GLOB runtime_sources CONFIGURE_DEPENDS runtime/*.cpp sys/${architecture}/*.cpp)
set_source_files_properties(${runtime_sources} loop/entropy.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

ternmq_ring3_program(ternmq-unikernel
  bus/dma.cpp bus/hardware.cpp bus/pci.cpp diagnosis/cards.cpp diagnosis/cryptography.cpp diagnosis/diagnosis.cpp
  diagnosis/drives.cpp diagnosis/machine.cpp diagnosis/report.cpp drivers/ahci.cpp drivers/disk_drivers.cpp
  drivers/e1000.cpp drivers/nic_device.cpp drivers/nvme.cpp loop/entropy.cpp loop/image_supervisor.cpp
  loop/memory_plan.cpp loop/shard_loop.cpp loop/status.cpp main.cpp network/address_broadcast.cpp
  network/flow_digest.cpp network/flow_steering.cpp runtime/format.cpp runtime/system.cpp runtime/threads.cpp
  storage/disk_storage.cpp storage/disks.cpp storage/installer.cpp storage/worker_program.cpp
  sys/${architecture}/cpu_description.cpp sys/${architecture}/stacks.cpp sys/console_log.cpp sys/fibers.cpp
  sys/image_config.cpp sys/jitter.cpp sys/sliced_job.cpp virtio/net_queues.cpp virtio/request_queue.cpp
  virtio/virtio_block.cpp virtio/virtio_nic.cpp virtio/virtio_device.cpp virtio/virtio_mapped.cpp virtio/virtio_pci.cpp
  virtio/virtio_scsi.cpp virtio/virtqueue.cpp)
# It links the core's archives as files, and so does not inherit their settings for the JSON library.
target_compile_definitions(ternmq-unikernel PRIVATE $<TARGET_PROPERTY:ternmq_base,INTERFACE_COMPILE_DEFINITIONS>)
target_compile_options(ternmq-unikernel PRIVATE $<TARGET_PROPERTY:ternmq_base,INTERFACE_COMPILE_OPTIONS>)
ternmq_ring3_program(ternmq-worker storage/worker_main.cpp runtime/worker_system.cpp)

# Of libstdc++ only the containers' few functions are taken. Its archive would bring the unwinder and the locales.
set(container_objects hashtable_c++0x.o list.o tree.o)
execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=libstdc++.a OUTPUT_VARIABLE static_libstdcxx
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
execute_process(COMMAND ${CMAKE_AR} xo ${static_libstdcxx} ${container_objects}
                WORKING_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR} COMMAND_ERROR_IS_FATAL ANY)
list(TRANSFORM container_objects PREPEND ${CMAKE_CURRENT_BINARY_DIR}/)

# The daemon's own archives, named as files so that their shared library dependencies are not linked.
function(link_archives program archives libraries)
  list(TRANSFORM archives REPLACE ".+" "$<TARGET_FILE:\\0>" OUTPUT_VARIABLE archive_files)
  add_dependencies(${program} ${archives})
  target_link_libraries(${program} PRIVATE ternmq_ring3_runtime ${archive_files} ${libraries} ${container_objects}
                        ${MUSL_LIBC} gcc)
endfunction()

link_archives(ternmq-unikernel
              "ternmq_time;ternmq_net;ternmq_broker;ternmq_storage;ternmq_tls;ternmq_config;ternmq_mqtt;ternmq_base"
              "${STATIC_LIBSSL};${STATIC_LIBCRYPTO};${STATIC_LIBARGON2};${STATIC_LIBZ}")
target_link_options(ternmq-unikernel PRIVATE LINKER:--wrap=HMAC_Final,--wrap=index_alpha) # See sys/sliced_job.cpp.
link_archives(ternmq-worker "ternmq_worker;ternmq_base" "${STATIC_LIBSQLITE}")
ternmq_link_optimised(ternmq-unikernel)
