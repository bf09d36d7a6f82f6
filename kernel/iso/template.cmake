# The ISO template. Its aarch64 kernel comes from a cross build of this project, in the folder aarch64.
set(kernel ${PROJECT_BINARY_DIR}/ternmq.kernel)
set(template ${PROJECT_BINARY_DIR}/ternmq-template.iso)
set(make_iso ${CMAKE_CURRENT_LIST_DIR}/make-iso)
file(GLOB inputs CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/*)
set(more_arguments "")

if(TERNMQ_AARCH64 AND CMAKE_BUILD_TYPE STREQUAL "Release")
  find_program(AARCH64_COMPILER aarch64-linux-gnu-g++)
  if(AARCH64_COMPILER AND EXISTS ${PROJECT_SOURCE_DIR}/build/aarch64-root/packages)
    include(ExternalProject)
    set(cross ${PROJECT_BINARY_DIR}/aarch64)
    set(passed_on CMAKE_BUILD_TYPE CMAKE_CXX_FLAGS_RELEASE TERNMQ_HARDENING TERNMQ_TESTS TERNMQ_UNIKERNEL TERNMQ_WERROR)
    set(settings "")
    foreach(name ${passed_on})
      list(APPEND settings "-D${name}=${${name}}")
    endforeach()
    ExternalProject_Add(ternmq-aarch64 SOURCE_DIR ${PROJECT_SOURCE_DIR} BINARY_DIR ${cross}
      CMAKE_ARGS --toolchain ${PROJECT_SOURCE_DIR}/cmake/aarch64.cmake --log-level=WARNING ${settings}
      BUILD_COMMAND ${CMAKE_COMMAND} --build . --target ternmq-kernel $<$<BOOL:${TERNMQ_TESTS}>:probe-kernel>
      BUILD_ALWAYS ON BUILD_BYPRODUCTS ${cross}/ternmq.kernel INSTALL_COMMAND "" USES_TERMINAL_BUILD OFF
      STEP_TARGETS configure)
    set(more_arguments --aarch64 ${cross}/ternmq.kernel)
    list(APPEND inputs ${cross}/ternmq.kernel)
  else()
    message(STATUS "The ISO is for x86-64 only: the aarch64 tools are missing. scripts/setup boot installs them.")
  endif()
endif()

add_custom_command(OUTPUT ${template} COMMAND ${make_iso} ${kernel} ${template} ${more_arguments}
                   DEPENDS ternmq-kernel ${kernel} ${inputs} VERBATIM)
add_custom_target(ternmq-template ALL DEPENDS ${template})
install(FILES ${template} DESTINATION ${CMAKE_INSTALL_DATADIR}/ternmq)
