# How ring-3 programs and kernel images are linked, and whether this machine has what that takes.
find_file(MUSL_LIBC libc.a PATHS /usr/lib/${CMAKE_SYSTEM_PROCESSOR}-linux-musl /usr/lib/musl/lib NO_DEFAULT_PATH)
find_library(STATIC_LIBSSL libssl.a)
find_library(STATIC_LIBCRYPTO libcrypto.a)
find_library(STATIC_LIBARGON2 libargon2.a)
find_library(STATIC_LIBSQLITE libsqlite3.a)
find_library(STATIC_LIBZ libz.a)
find_path(GRUB_FONT_DIR ascii.h PATHS /usr/share/grub NO_DEFAULT_PATH)
set(parts MUSL_LIBC STATIC_LIBSSL STATIC_LIBCRYPTO STATIC_LIBARGON2 STATIC_LIBSQLITE STATIC_LIBZ GRUB_FONT_DIR)
set(architecture ${CMAKE_SYSTEM_PROCESSOR})
if(architecture STREQUAL "x86_64") # Its build makes the ISO.
  find_path(GRUB_BIOS_DIR boot_hybrid.img PATHS /usr/lib/grub/i386-pc NO_DEFAULT_PATH)
  find_path(GRUB_UEFI_DIR efi_gop.mod PATHS /usr/lib/grub/x86_64-efi NO_DEFAULT_PATH)
  find_program(MFORMAT mformat)
  find_program(XORRISO xorriso)
  list(APPEND parts GRUB_BIOS_DIR GRUB_UEFI_DIR MFORMAT XORRISO)
endif()

set(unikernel_lacks "")
foreach(part ${parts})
  if(NOT ${part})
    list(APPEND unikernel_lacks ${part})
  endif()
endforeach()

set(TERNMQ_BUILDS_UNIKERNEL OFF)
if(TERNMQ_UNIKERNEL AND NOT TERNMQ_SANITIZE AND architecture MATCHES "^(x86_64|aarch64)$")
  if(unikernel_lacks)
    message(STATUS "The unikernel is left out, for want of ${unikernel_lacks}. scripts/setup boot installs them.")
  else()
    set(TERNMQ_BUILDS_UNIKERNEL ON)
    enable_language(ASM)
  endif()
endif()

set(freestanding_flags -fno-exceptions -fno-rtti -fno-threadsafe-statics -fno-asynchronous-unwind-tables
                       -U_FORTIFY_SOURCE -DNDEBUG -ffunction-sections -fdata-sections)

# Makes NAME.elf, with symbols, and the stripped copy that goes into an image.
function(ternmq_ring3_program name)
  set(script ${PROJECT_SOURCE_DIR}/src/unikernel/runtime/program.ld)
  add_executable(${name} ${ARGN})
  target_compile_options(${name} PRIVATE ${freestanding_flags})
  target_link_options(${name} PRIVATE -nostdlib -static-pie -T ${script}
                      LINKER:--no-dynamic-linker,-z,text,-z,norelro,-z,noexecstack,--gc-sections,--build-id=none
                      LINKER:-z,max-page-size=4096)
  ternmq_link_with_map(${name})
  target_link_libraries(${name} PRIVATE ternmq_ring3_start)
  set_target_properties(${name} PROPERTIES SUFFIX .elf LINK_DEPENDS ${script}
                        RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/unikernel)
  add_custom_command(TARGET ${name} POST_BUILD
    COMMAND ${CMAKE_OBJCOPY} --strip-all $<TARGET_FILE:${name}> ${PROJECT_BINARY_DIR}/unikernel/${name}.stripped
    BYPRODUCTS ${PROJECT_BINARY_DIR}/unikernel/${name}.stripped)
endfunction()

# Makes NAME.kernel in the build directory: the kernel with a broker and, if one is named, a worker.
function(ternmq_kernel_image name broker)
  set(script ${PROJECT_SOURCE_DIR}/kernel/${architecture}/link.ld)
  set(files ${CMAKE_CURRENT_BINARY_DIR}/${name}_program_files.S)
  configure_file(${PROJECT_SOURCE_DIR}/kernel/program_files.S ${files} COPYONLY)
  add_executable(${name}-kernel ${files})
  set(roles BROKER WORKER)
  set(programs ${broker} ${ARGN})
  foreach(role program IN ZIP_LISTS roles programs)
    if(program)
      set(stripped ${PROJECT_BINARY_DIR}/unikernel/${program}.stripped)
      target_compile_definitions(${name}-kernel PRIVATE ${role}_FILE="${stripped}")
      set_property(SOURCE ${files} APPEND PROPERTY OBJECT_DEPENDS ${stripped})
      add_dependencies(${name}-kernel ${program})
    endif()
  endforeach()
  set(x86_64_place -static -no-pie)
  set(aarch64_place -static-pie LINKER:--no-dynamic-linker,-z,text,-z,norelro) # Its loader picks the address.
  target_link_options(${name}-kernel PRIVATE -nostdlib ${${architecture}_place} -T ${script}
                      LINKER:--gc-sections,--build-id=none,-z,max-page-size=4096)
  target_link_libraries(${name}-kernel PRIVATE ternmq_kernel_objects)
  set_target_properties(${name}-kernel PROPERTIES SUFFIX .elf LINKER_LANGUAGE CXX LINK_DEPENDS ${script}
                        RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/unikernel)
  add_custom_command(TARGET ${name}-kernel POST_BUILD
    COMMAND ${CMAKE_OBJCOPY} -O binary $<TARGET_FILE:${name}-kernel> ${PROJECT_BINARY_DIR}/${name}.kernel
    BYPRODUCTS ${PROJECT_BINARY_DIR}/${name}.kernel)
endfunction()
