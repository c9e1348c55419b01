kbn_library(base PACKAGES zlib)
target_link_libraries(kbn_base PUBLIC m Threads::Threads)
set_source_files_properties(options.c PROPERTIES COMPILE_DEFINITIONS KBN_VERSION="${PROJECT_VERSION}")
