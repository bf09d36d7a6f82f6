set(pages "")
foreach(page ternmq.8 ternmq-ctl.1 ternmq-load.1)
  cmake_path(GET page STEM program)
  string(REGEX MATCH "[0-9]$" section ${page})
  # A page is made by running its program.
  if(NOT CMAKE_CROSSCOMPILING)
    set(sources ${CMAKE_CURRENT_SOURCE_DIR}/manual)
    add_custom_command(OUTPUT ${page}.gz COMMAND ${sources}/make-page $<TARGET_FILE:${program}> ${section} ${page}.gz
                       DEPENDS ${program} manual/make-page manual/help.awk manual/${program}.man VERBATIM)
    list(APPEND pages ${page}.gz)
    install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${page}.gz DESTINATION ${CMAKE_INSTALL_MANDIR}/man${section})
  endif()
  install(FILES completion.bash DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions RENAME ${program})
endforeach()
add_custom_target(ternmq-manuals ALL DEPENDS ${pages})

# These files depend on fixed paths, so only the Debian package installs them.
set(only_in_package COMPONENT debian EXCLUDE_FROM_ALL)
install(FILES ternmq.toml DESTINATION /etc/ternmq ${only_in_package})
install(FILES systemd/defaults DESTINATION /etc/default RENAME ternmq ${only_in_package})
install(FILES systemd/ternmq.service DESTINATION lib/systemd/system ${only_in_package})
install(FILES systemd/logrotate.conf DESTINATION lib/systemd/system/logrotate.service.d RENAME ternmq.conf
        ${only_in_package})
install(PROGRAMS systemd/service mirror/ternmq-mirror DESTINATION libexec/ternmq ${only_in_package})
install(FILES mirror/ternmq-mirror.service mirror/ternmq-mirror.timer DESTINATION lib/systemd/system ${only_in_package})
install(FILES demo.toml DESTINATION share/doc/ternmq/examples ${only_in_package})
install(FILES ../LICENSE DESTINATION share/doc/ternmq RENAME copyright ${only_in_package})
install(FILES ../CHANGELOG.md ../README.md DESTINATION share/doc/ternmq ${only_in_package})
install(DIRECTORY ../docs DESTINATION share/doc/ternmq ${only_in_package})
