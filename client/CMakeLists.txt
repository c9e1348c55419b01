kbn_library(client USES net model PACKAGES libcurl jansson)

# The installed library. It exports what kbn/client.h declares, and nothing else.
add_library(kbn-client SHARED $<FILTER:$<TARGET_OBJECTS:kbn_client>,INCLUDE,/library/[^/]*$>)
target_link_libraries(kbn-client PRIVATE kbn_client)
target_include_directories(kbn-client INTERFACE ${PROJECT_BINARY_DIR}/include/kbn_client)
set_target_properties(kbn-client PROPERTIES LINKER_LANGUAGE C VERSION 1.0.0 SOVERSION 1
                                            LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

include(GNUInstallDirs)
file(RELATIVE_PATH up_to_prefix ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})
configure_file(library/kbn-client.pc.in kbn-client.pc @ONLY)
install(TARGETS kbn-client COMPONENT client)
install(FILES ${PROJECT_SOURCE_DIR}/include/kbn/client.h DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/kbn
        COMPONENT client)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/kbn-client.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig
        COMPONENT client)
