add_library(ternmq_ring3_start OBJECT runtime/cxx_failures.cpp runtime/start.cpp x86_64/memory_functions.cpp)
target_include_directories(ternmq_ring3_start PUBLIC ${PROJECT_SOURCE_DIR}/src)
# Without the last flag, the compiler would turn the loops of memmove into calls of memmove.
target_compile_options(ternmq_ring3_start PRIVATE ${freestanding_flags} -O2 -fno-stack-protector -fno-builtin)
target_link_libraries(ternmq_ring3_start PUBLIC ${MUSL_LIBC} gcc)
