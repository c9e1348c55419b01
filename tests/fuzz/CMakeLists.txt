# The object is part of every configuration, so that the linter knows how it is compiled.
add_library(fuzz_targets OBJECT EXCLUDE_FROM_ALL targets.c)
kbn_link(fuzz_targets USES aggregator knowledge probes)
target_include_directories(fuzz_targets PRIVATE ${PROJECT_SOURCE_DIR}/probes)
if(KBN_SANITIZE MATCHES fuzzer-no-link)
    add_executable(kbn-fuzz)
    target_link_libraries(kbn-fuzz PRIVATE fuzz_targets)
    target_link_options(kbn-fuzz PRIVATE -fsanitize=fuzzer)
endif()
