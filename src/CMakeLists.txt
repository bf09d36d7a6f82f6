ternmq_core_library(ternmq_base
  base/address.cpp base/assert.cpp base/base64.cpp base/buffer.cpp base/build_date.cpp base/json.cpp
  base/keyed_hash.cpp base/log.cpp base/log_ring.cpp base/text.cpp base/containers/timer_wheel.cpp)
set_target_properties(ternmq_base PROPERTIES UNITY_BUILD OFF) # The storage worker links only a part of it.
target_include_directories(ternmq_base PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_include_directories(ternmq_base SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})
target_link_libraries(ternmq_base PUBLIC fmt::fmt nlohmann_json::nlohmann_json)
# The core has no exceptions, iostreams or assert(). The linker keeps one copy of each of the JSON library's functions,
# so the tools and tests get the same settings: there too, what would throw aborts.
target_compile_definitions(ternmq_base PUBLIC JSON_NO_IO JSON_NOEXCEPTION JSON_HAS_FILESYSTEM=0)
target_compile_options(ternmq_base PUBLIC "-DJSON_ASSERT(x)=")
set_source_files_properties(base/keyed_hash.cpp PROPERTIES COMPILE_OPTIONS -O2) # xxHash fails to build at -Og.
string(TIMESTAMP build_second "%s" UTC) # Or SOURCE_DATE_EPOCH.
math(EXPR build_day "${build_second} / 86400")
set_source_files_properties(base/build_date.cpp PROPERTIES COMPILE_DEFINITIONS TERNMQ_BUILD_DAY=${build_day})

ternmq_core_library(ternmq_mqtt mqtt/client_side.cpp mqtt/encode.cpp mqtt/parse.cpp mqtt/properties.cpp mqtt/topic.cpp)
target_link_libraries(ternmq_mqtt PUBLIC ternmq_base)

ternmq_core_library(ternmq_config
  config/blob/blob.cpp config/blob/blob_reader.cpp config/blob/blob_writer.cpp config/blob/iso_image.cpp
  config/blob/packing.cpp config/dynsec/control_commands.cpp config/dynsec/json_form.cpp
  config/dynsec/security_file.cpp config/dynsec/snapshot.cpp config/model/diagnostic.cpp config/model/files.cpp config/model/memory_fit.cpp
  config/model/rights.cpp config/mosquitto/acl_file.cpp config/mosquitto/mosquitto_bridge.cpp
  config/mosquitto/mosquitto_catalogue.cpp config/mosquitto/mosquitto_listener.cpp config/mosquitto/mosquitto_option.cpp
  config/mosquitto/mosquitto_plugins.cpp
  config/mosquitto/mosquitto_reader.cpp config/schema/canonical.cpp config/schema/reference.cpp config/schema/schema.cpp
  config/validate/bridge_rules.cpp config/validate/networking.cpp config/validate/origin.cpp
  config/validate/password_file.cpp config/validate/psk_file.cpp config/validate/strict_rules.cpp)
target_link_libraries(ternmq_config PUBLIC ternmq_mqtt)

# A separate library, because toml++ brings iostreams with it.
add_library(ternmq_config_load STATIC config/load.cpp config/toml/toml_reader.cpp)
target_compile_options(ternmq_config_load PRIVATE -fno-exceptions)
target_compile_definitions(ternmq_config_load PRIVATE TOML_EXCEPTIONS=0 TOML_ENABLE_FORMATTERS=0)
target_include_directories(ternmq_config_load SYSTEM PRIVATE ${TOMLPLUSPLUS_INCLUDE_DIR})
target_link_libraries(ternmq_config_load PUBLIC ternmq_config)

file(GLOB_RECURSE broker_sources CONFIGURE_DEPENDS broker/*.cpp)
ternmq_core_library(ternmq_broker ${broker_sources})
target_link_libraries(ternmq_broker PUBLIC ternmq_config)

if(WASI) # The rest needs OpenSSL, SQLite or an operating system.
  return()
endif()

file(GLOB_RECURSE tls_sources CONFIGURE_DEPENDS tls/*.cpp)
ternmq_core_library(ternmq_tls ${tls_sources})
target_link_libraries(ternmq_tls PUBLIC ternmq_config OpenSSL::SSL PkgConfig::argon2)

add_subdirectory(storage)
add_subdirectory(net)
add_subdirectory(daemon)

# For the tests and the benchmarks.
if(architecture MATCHES "^(x86_64|aarch64)$")
  add_library(ternmq_renamed_memory_functions OBJECT EXCLUDE_FROM_ALL unikernel/sys/memory_functions.cpp)
  target_include_directories(ternmq_renamed_memory_functions PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
  target_compile_options(ternmq_renamed_memory_functions PRIVATE -fno-builtin)
  target_compile_definitions(ternmq_renamed_memory_functions PRIVATE
    memcpy=unikernel_memcpy memmove=unikernel_memmove memset=unikernel_memset memcmp=unikernel_memcmp)
  set_target_properties(ternmq_renamed_memory_functions PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
endif()
