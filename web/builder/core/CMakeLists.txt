# The configuration code and the broker, built for the page. Only these four of the system's libraries can be included.
set(headers ${PROJECT_BINARY_DIR}/include)
file(MAKE_DIRECTORY ${headers})
foreach(name fmt nlohmann toml++ xxhash.h)
  file(CREATE_LINK /usr/include/${name} ${headers}/${name} SYMBOLIC)
endforeach()
set(TOMLPLUSPLUS_INCLUDE_DIR ${headers})
set(XXHASH_INCLUDE_DIR ${headers})
add_library(fmt::fmt INTERFACE IMPORTED GLOBAL)
target_include_directories(fmt::fmt INTERFACE ${headers})
target_compile_definitions(fmt::fmt INTERFACE FMT_CONSTEVAL= FMT_STATIC_THOUSANDS_SEPARATOR=',')
add_library(nlohmann_json::nlohmann_json INTERFACE IMPORTED GLOBAL)
target_include_directories(nlohmann_json::nlohmann_json INTERFACE ${headers})
# Only sizes on disk exceed 32 bits, and the page has no disk.
add_compile_options(-Wno-shorten-64-to-32 "-ffile-prefix-map=${PROJECT_SOURCE_DIR}/=")
add_subdirectory(${PROJECT_SOURCE_DIR}/src src)
target_compile_options(ternmq_config_load PRIVATE -include ${CMAKE_CURRENT_SOURCE_DIR}/no_files.hpp)

set(tools ${PROJECT_SOURCE_DIR}/tools)
add_executable(ternmq-core calls.cpp dropped_files.cpp format.cpp playground.cpp schema_json.cpp
               ${tools}/ctl/import/imported_config.cpp ${tools}/ctl/import/imported_rules.cpp
               ${tools}/ctl/support/toml_text.cpp)
set_source_files_properties(format.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_include_directories(ternmq-core PRIVATE ${tools})
target_link_libraries(ternmq-core PRIVATE ternmq_broker ternmq_config_load)
set_target_properties(ternmq-core PROPERTIES SUFFIX .wasm)
target_link_options(ternmq-core PRIVATE -mexec-model=reactor LINKER:--strip-all,--stack-first,-z,stack-size=1048576)
