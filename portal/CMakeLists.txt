kbn_library(portal USES aggregator net PACKAGES libmicrohttpd gnutls libxslt jansson)

# Handlers read the network only through reader/. With this definition, state.h refuses to compile.
file(GLOB_RECURSE handlers CONFIGURE_DEPENDS api/*.c pages/*.c)
set_source_files_properties(${handlers} PROPERTIES COMPILE_DEFINITIONS KBN_PORTAL_HANDLER)

set(xsl ${PROJECT_SOURCE_DIR}/xsl)
file(GLOB assets CONFIGURE_DEPENDS
     ${xsl}/*.xsl ${xsl}/assets/*.css ${xsl}/assets/*.js ${xsl}/assets/*.svg ${xsl}/vendor/*.js)
add_custom_command(OUTPUT embedded.c
                   COMMAND ${CMAKE_COMMAND} -DOUTPUT=embedded.c "-DFILES=${assets}"
                           -P ${PROJECT_SOURCE_DIR}/cmake/embed.cmake
                   DEPENDS ${assets} ${PROJECT_SOURCE_DIR}/cmake/embed.cmake
                   VERBATIM)
target_sources(kbn_portal PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/embedded.c)
