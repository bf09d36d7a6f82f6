set(CMAKE_UNITY_BUILD OFF)

set(x86_64_sources acpi.cpp apic.cpp boot.S clock.cpp context.cpp cpu.cpp entry.S fast_paths.S iommu.cpp keyboard.cpp
                   multiboot.cpp serial.cpp start.cpp traps.cpp)
set(aarch64_sources acpi.cpp boot.S context.cpp cpu.cpp device_tree.cpp entry.S gic.cpp its.cpp modules.cpp serial.cpp
                    start.cpp traps.cpp uefi.cpp)
list(TRANSFORM ${architecture}_sources PREPEND ${architecture}/)
add_library(ternmq_kernel_objects OBJECT bring_up.cpp calls.cpp console.cpp fatal.cpp memory.cpp paging.cpp
            programs.cpp                       scheduler.cpp screen.cpp traps.cpp ${${architecture}_sources})
target_include_directories(ternmq_kernel_objects PRIVATE . ${architecture} ${PROJECT_SOURCE_DIR}/src)
target_include_directories(ternmq_kernel_objects SYSTEM PRIVATE ${GRUB_FONT_DIR})
# The kernel does not save the programs' vector registers on entry, so it must not use them. An interrupt overwrites the
# red zone. A direct boot on aarch64 begins with the MMU off, where every access must be aligned.
set(x86_64_flags -fno-pie -mno-sse -mno-mmx -mno-red-zone -fcf-protection=none)
set(aarch64_flags -mgeneral-regs-only -mstrict-align -mno-outline-atomics -mbranch-protection=none)
target_compile_options(ternmq_kernel_objects PRIVATE ${freestanding_flags} -O2 -fno-stack-protector
                       ${${architecture}_flags})

ternmq_kernel_image(ternmq ternmq-unikernel ternmq-worker)
if(architecture STREQUAL "x86_64")
  include(iso/template.cmake)
endif()
