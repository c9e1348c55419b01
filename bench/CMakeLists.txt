find_program(KBN_PROTOC_C protoc-c REQUIRED)
add_custom_command(OUTPUT realtime.pb-c.c realtime.pb-c.h DEPENDS evaluation/realtime.proto
    COMMAND ${KBN_PROTOC_C} --c_out=. -I ${CMAKE_CURRENT_SOURCE_DIR}/evaluation realtime.proto)
add_library(kbn_realtime STATIC realtime.pb-c.c)
target_compile_options(kbn_realtime PRIVATE -w)
target_include_directories(kbn_realtime SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
kbn_link(kbn_realtime PACKAGES libprotobuf-c)

kbn_program(kbn-bench USES aggregator client knowledge realtime PACKAGES libzip)
