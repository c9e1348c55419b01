include(GNUInstallDirs)
set(shared ${CMAKE_INSTALL_DATADIR}/kbn)

# ---- Manual pages, from each program's own help and from the docs ----

find_program(KBN_GZIP gzip REQUIRED)
function(kbn_manual page component input)
    string(REGEX MATCH "[0-9]$" section ${page})
    add_custom_command(OUTPUT ${page}.gz DEPENDS man/write ${ARGN} VERBATIM
        COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/man/write ${page} ${PROJECT_VERSION} ${input} > ${page}
        COMMAND ${KBN_GZIP} -9nf ${page})
    add_custom_target(manual-${page} ALL DEPENDS ${page}.gz)
    install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${page}.gz DESTINATION ${CMAKE_INSTALL_MANDIR}/man${section}
            COMPONENT ${component})
endfunction()

set(daemons kbn-aggregator kbn-monitor kbn-router)
foreach(program ${daemons} kbnctl kbn-bench)
    set(section 1)
    if(program IN_LIST daemons)
        set(section 8)
    endif()
    if(NOT CMAKE_CROSSCOMPILING)
        kbn_manual(${program}.${section} ${program} $<TARGET_FILE:${program}> ${program} man/${program}.md)
    endif()
    install(FILES completion.bash RENAME ${program} COMPONENT ${program}
            DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
endforeach()
kbn_manual(kbn-mesh.5 kbnctl ${PROJECT_SOURCE_DIR}/docs/mesh-file.md ${PROJECT_SOURCE_DIR}/docs/mesh-file.md)

install(DIRECTORY ../docs ../examples DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/kbnctl COMPONENT kbnctl
        USE_SOURCE_PERMISSIONS PATTERN CMakeLists.txt EXCLUDE)
install(FILES ../README.md ../CHANGELOG.md DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/kbnctl COMPONENT kbnctl)
install(FILES schemas/report.xsd schemas/network.xsd schemas/common.xsd openapi.yaml grafana.json alertmanager.yml
              ../aggregator/patterns/kbn.ttl
        DESTINATION ${shared} COMPONENT kbn-aggregator)

# ---- Services: each daemon's own lines, and the hardening that they share ----

file(READ systemd/hardening.conf hardening)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS systemd/hardening.conf)
foreach(daemon ${daemons})
    file(GLOB template RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/systemd systemd/${daemon}*.service.in)
    string(REPLACE ".in" "" unit ${template})
    string(REPLACE "@." "@*." units ${unit})
    # A site's monitor and router share their files. No other daemon may read the aggregator's.
    set(stem %i)
    set(group kbn)
    if(daemon STREQUAL kbn-aggregator)
        set(stem ${daemon})
        set(group ${daemon})
    endif()
    string(CONCAT share_keys "-+find /etc/kbn/ -maxdepth 2 ( -path /etc/kbn/${stem}.local.conf "
                  "-o -path /etc/kbn/${stem}.keys -o -path /etc/kbn/${stem}.keys/* ) ! -type l "
                  "-exec chgrp ${group} {} + -exec chmod g+rX {} +")
    configure_file(systemd/${template} ${unit} @ONLY)
    configure_file(systemd/users.conf.in ${daemon}.conf @ONLY)
    install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${unit} DESTINATION lib/systemd/system COMPONENT ${daemon})
    install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${daemon}.conf DESTINATION lib/sysusers.d COMPONENT ${daemon})

    string(TOUPPER ${daemon} key)
    foreach(script postinst prerm postrm)
        configure_file(debian/${script} ${daemon}/${script} @ONLY)
        list(APPEND CPACK_DEBIAN_${key}_PACKAGE_CONTROL_EXTRA ${CMAKE_CURRENT_BINARY_DIR}/${daemon}/${script})
    endforeach()
    set(CPACK_DEBIAN_${key}_PACKAGE_DEPENDS "systemd | systemd-standalone-sysusers | systemd-sysusers")
    set(CPACK_DEBIAN_${key}_PACKAGE_RECOMMENDS "kbnctl, ca-certificates")
endforeach()

# ---- Debian packages ----

macro(kbn_package component name summary description)
    string(TOUPPER ${component} key)
    list(APPEND CPACK_COMPONENTS_ALL ${component})
    set(CPACK_DEBIAN_${key}_PACKAGE_NAME ${name})
    set(CPACK_DEBIAN_${key}_DESCRIPTION "${summary}\n${description}")
endmacro()

kbn_package(kbn-aggregator kbn-aggregator "alerts, portal and routes for a mesh of message brokers"
            "It keeps the monitors' reports, evaluates rules, and computes routing tables.")
kbn_package(kbn-monitor kbn-monitor "measures the links between message brokers"
            "It runs beside each broker, and reports delay, jitter, loss and bandwidth.")
kbn_package(kbn-router kbn-router "routes MQTT messages between brokers, around bad links"
            "It runs beside each unmodified broker, and forwards by topic or by meaning.")
kbn_package(kbnctl kbnctl "command line and manual of KBN" "It shows and steers a mesh of message brokers.")
kbn_package(kbn-bench kbn-bench "benchmarks of KBN, and capture and replay of streams"
            "It can replay an incident against new rules.")
kbn_package(client libkbn-client "library that follows KBN's routing tables"
            "It has the shared library, its C header and its pkg-config file.")
set(CPACK_DEBIAN_CLIENT_PACKAGE_SECTION libs)
set(CPACK_DEBIAN_KBN-BENCH_PACKAGE_DEPENDS tzdata)

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "KBN maintainers" CACHE STRING "The packages' Maintainer field")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION net)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
include(CPack)
