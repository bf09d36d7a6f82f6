find_package(GTest REQUIRED)

file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS *.cpp)
list(FILTER test_sources EXCLUDE REGEX "/tests/(coverage|e2e|fuzz|kernel|proofs|system|unikernel)/(support/)?[^/]*$")
add_executable(ternmq-tests ${test_sources})
set_target_properties(ternmq-tests PROPERTIES UNITY_BUILD_MODE GROUP)
foreach(source ${test_sources})
  cmake_path(GET source PARENT_PATH folder)
  cmake_path(GET folder FILENAME group)
  set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
endforeach()
# It derives from a class of the core, which has no type information.
set_source_files_properties(sim/simulator.cpp PROPERTIES COMPILE_OPTIONS -fno-rtti SKIP_PRECOMPILE_HEADERS ON)
target_include_directories(ternmq-tests PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
set(daemon $<TARGET_FILE:ternmq>)
if(CMAKE_CROSSCOMPILING) # For a single program, QEMU has no io_uring, seccomp or TCP_INFO, and runs none that it starts.
  list(JOIN CMAKE_CROSSCOMPILING_EMULATOR " " emulator)
  file(GENERATE OUTPUT emulated-ternmq CONTENT "#!/bin/sh\nexec ${emulator} '${daemon}' \"$@\"\n"
       FILE_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE)
  set(daemon ${CMAKE_CURRENT_BINARY_DIR}/emulated-ternmq)
  set(not_emulated StorageSandbox.*:NetAgainstLinux.*:HeapTest.MisuseIsCaught)
  set(targets simulated:4 asio:3)
else()
  set(targets simulated:1 simulated:4 simulated:stored:3 io_uring:1 io_uring:3 io_uring:stored:3 asio:1 asio:3)
endif()
target_compile_definitions(ternmq-tests PRIVATE TERNMQ_DAEMON="${daemon}"
                           TERNMQ_GUEST_BROKER="${CMAKE_CURRENT_SOURCE_DIR}/e2e/support/guest_broker.py")
# The tests' own code is not what they time or check, and builds twice as fast this way.
target_compile_options(ternmq-tests PRIVATE $<IF:$<CXX_COMPILER_ID:Clang>,-O0,-Og> -Wno-sign-compare)
target_precompile_headers(ternmq-tests PRIVATE <gtest/gtest.h> <fmt/core.h> <algorithm> <chrono> <expected> <map>
                          <random> <span> <thread> <unordered_map> <variant>)
target_link_libraries(ternmq-tests PRIVATE ternmq_authority ternmq_broker ternmq_config_load ternmq_host_storage
                      ternmq_time GTest::gtest_main)
add_dependencies(ternmq-tests ternmq)

set(on_any_target "Protocol/*:Mqtt5.*:Mqtt311.*")
add_test(NAME unit COMMAND ternmq-tests --gtest_brief=1 "--gtest_filter=-${on_any_target}:Simulated*:Stor*:${not_emulated}")
add_test(NAME storage COMMAND ternmq-tests --gtest_brief=1 "--gtest_filter=Stor*-${not_emulated}")
set_tests_properties(storage PROPERTIES TIMEOUT 3000)

foreach(target ${targets})
  set(filter ${on_any_target})
  if(target MATCHES "^simulated")
    string(APPEND filter ":Simulated*")
  endif()
  add_test(NAME protocol-${target} COMMAND ternmq-tests --gtest_brief=1 "--gtest_filter=${filter}")
  set_tests_properties(protocol-${target} PROPERTIES ENVIRONMENT TERNMQ_TEST_TARGET=${target} TIMEOUT 1500)
endforeach()

if(TARGET ternmq_renamed_memory_functions)
  add_subdirectory(unikernel)
endif()
if(TERNMQ_BUILDS_UNIKERNEL)
  add_subdirectory(coverage)
  add_subdirectory(kernel)
endif()
add_subdirectory(fuzz)
add_subdirectory(system)

if(NOT TERNMQ_SANITIZE)
  add_library(meddler MODULE e2e/support/meddler.cpp)
  target_compile_options(meddler PRIVATE -fPIC)
endif()
