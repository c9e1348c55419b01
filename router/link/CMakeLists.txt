kbn_library(router/link USES model)
add_subdirectory(mqtt)
add_subdirectory(direct)
add_subdirectory(selector)
