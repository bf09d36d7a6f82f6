set(CMAKE_UNITY_BUILD OFF)

add_library(ternmq_nucleus OBJECT
  calls.cpp console.cpp fatal.cpp memory.cpp programs.cpp scheduler.cpp screen.cpp
  x86_64/acpi.cpp x86_64/apic.cpp x86_64/boot.S x86_64/clock.cpp x86_64/context.cpp x86_64/cpu.cpp x86_64/entry.S x86_64/multiboot.cpp
  x86_64/paging.cpp x86_64/serial.cpp x86_64/short_cuts.S x86_64/start.cpp x86_64/traps.cpp)
target_include_directories(ternmq_nucleus PRIVATE . ${PROJECT_SOURCE_DIR}/src)
target_include_directories(ternmq_nucleus SYSTEM PRIVATE ${GRUB_FONT_DIR})
# The vector registers stay the programs' own, and an interrupt may use the stack just below the pointer.
target_compile_options(ternmq_nucleus PRIVATE ${freestanding_flags} -O2 -fno-pie -mno-sse -mno-mmx -mno-red-zone
                       -fno-stack-protector -fcf-protection=none)

ternmq_kernel_image(ternmq ternmq-unikernel ternmq-worker)

set(kernel ${PROJECT_BINARY_DIR}/ternmq.kernel)
set(template ${PROJECT_BINARY_DIR}/ternmq-template.iso)
set(make_iso ${CMAKE_CURRENT_SOURCE_DIR}/iso/make-iso)
add_custom_command(OUTPUT ${template} COMMAND ${make_iso} ${kernel} ${template}
                   DEPENDS ternmq-kernel ${kernel} ${make_iso} iso/common.cfg iso/disk.cfg iso/grub.cfg
                           iso/system.cfg VERBATIM)
add_custom_target(ternmq-template ALL DEPENDS ${template})
install(FILES ${template} DESTINATION ${CMAKE_INSTALL_DATADIR}/ternmq)
