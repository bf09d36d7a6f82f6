# The Debian package, which scripts/package makes with CPack.
add_subdirectory(packaging)

set(CPACK_GENERATOR DEB)
set(CPACK_SOURCE_GENERATOR TGZ)
set(CPACK_PACKAGE_CONTACT "ternmq maintainers <ternmq@localhost>" CACHE STRING "The package's Maintainer field")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "fast, lean MQTT broker")
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
"ternmq speaks MQTT 3.1, 3.1.1 and 5, and reads a mosquitto.conf as well as its
own TOML. With it come ternmq-ctl, which watches and manages a broker, and the
load generator ternmq-load.")
set(CPACK_STRIP_FILES ON)
# Directory by directory, which leaves out the unikernel's ISO.
set(CPACK_INSTALL_CMAKE_PROJECTS "")
foreach(directory src/daemon tools packaging)
  list(APPEND CPACK_INSTALL_CMAKE_PROJECTS ${PROJECT_BINARY_DIR}/${directory} ternmq ALL /)
endforeach()
list(APPEND CPACK_INSTALL_CMAKE_PROJECTS ${PROJECT_BINARY_DIR}/packaging ternmq debian /)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE
                                                WORLD_READ WORLD_EXECUTE)

set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION net)
set(CPACK_DEBIAN_PACKAGE_DEPENDS adduser)
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "bash-completion, mosquitto-clients")
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA conffiles postinst postrm prerm)
list(TRANSFORM CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA PREPEND ${PROJECT_SOURCE_DIR}/packaging/debian/)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
include(CPack)
