kbn_library(router/broker USES model)
add_subdirectory(mqtt)
add_subdirectory(nats)
