kbn_library(router/link USES model)
add_subdirectory(mqtt)
