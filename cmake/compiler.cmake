# The flags that all targets share.
set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

# Reading the standard headers costs more than compiling most files, so a dozen files share one reading.
option(CMAKE_UNITY_BUILD "Compile several files as one" ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 12)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

# Designated initialisers leave fields out on purpose.
add_compile_options(-Wall -Wextra -Wconversion -Wno-sign-conversion -Wshadow -Wnon-virtual-dtor
                    -Wimplicit-fallthrough -Wno-missing-field-initializers)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  add_compile_options(-Wno-restrict) # It misfires inside std::string: GCC bug 105329.
endif()
if(TERNMQ_WERROR)
  add_compile_options(-Werror)
endif()

# The unikernel's own flags come later, and take back what it cannot have.
add_compile_options($<$<NOT:$<BOOL:${WASI}>>:-fPIE>)
if(TERNMQ_HARDENING)
  add_compile_options(-fstack-protector-strong -fstack-clash-protection)
  if(CMAKE_SYSTEM_PROCESSOR STREQUAL "aarch64")
    add_compile_options(-mbranch-protection=pac-ret)
  endif()
  if(NOT TERNMQ_SANITIZE AND NOT CMAKE_BUILD_TYPE STREQUAL "Debug")
    add_compile_options("SHELL:-U _FORTIFY_SOURCE" -D_FORTIFY_SOURCE=2)
  endif()
else()
  add_compile_options(-fno-stack-protector -U_FORTIFY_SOURCE -DTERNMQ_IS_UNHARDENED)
endif()
set(is_hosted_program "$<STREQUAL:$<TARGET_PROPERTY:TYPE>$<TARGET_PROPERTY:SUFFIX>,EXECUTABLE>")
add_link_options($<${is_hosted_program}:-pie> $<${is_hosted_program}:LINKER:-zrelro> $<${is_hosted_program}:LINKER:-znow>)

set(pool_mib 8)
if(TERNMQ_SANITIZE)
  # The core has no type information for vptr to check.
  add_compile_options(-fsanitize=${TERNMQ_SANITIZE} -fno-sanitize=vptr -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${TERNMQ_SANITIZE})
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
  if(TERNMQ_SANITIZE MATCHES "address")
    set(pool_mib 0)
  endif()
endif()
add_compile_definitions(TERNMQ_POOL_MIB=${pool_mib} TERNMQ_VERSION="${PROJECT_VERSION}")

if(TERNMQ_COVERAGE)
  set(is_in_src "$<NOT:$<STREQUAL:$<FILTER:$<TARGET_PROPERTY:SOURCE_DIR>,INCLUDE,^${PROJECT_SOURCE_DIR}/src>,>>")
  add_compile_options($<${is_in_src}:--coverage> $<${is_in_src}:-fprofile-update=atomic>)
  add_link_options($<${is_hosted_program}:--coverage>)
endif()

# The hot path crosses many small files, so the daemon is optimised as a whole. The objects keep their machine code
# too, and other programs link that, which is quicker. A cross build would take twice as long, for a gain that was never
# measured there.
if(CMAKE_BUILD_TYPE STREQUAL "Release" AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND NOT CMAKE_CROSSCOMPILING)
  set(TERNMQ_LINK_TIME_OPTIMISATION ON)
  add_link_options($<IF:$<BOOL:$<TARGET_PROPERTY:TERNMQ_LINK_OPTIMISED>>,-flto=auto,-fno-lto>)
endif()

function(ternmq_link_optimised name)
  set_target_properties(${name} PROPERTIES TERNMQ_LINK_OPTIMISED ON)
endfunction()

# Writes PROGRAM.map beside it, from which a release's bill of materials is made.
function(ternmq_link_with_map name)
  target_link_options(${name} PRIVATE LINKER:-Map=$<TARGET_FILE:${name}>.map)
endfunction()

# Code that the unikernel links too. tests/project checks its symbols.
function(ternmq_core_library name)
  add_library(${name} STATIC ${ARGN})
  target_compile_options(${name} PRIVATE -fno-exceptions -fno-rtti -fno-threadsafe-statics)
  if(TERNMQ_LINK_TIME_OPTIMISATION AND name MATCHES "base|mqtt|broker")
    target_compile_options(${name} PRIVATE -flto -ffat-lto-objects)
  endif()
endfunction()
