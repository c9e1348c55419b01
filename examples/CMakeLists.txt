add_executable(follow-routes follow_routes.c)
target_link_libraries(follow-routes PRIVATE kbn-client)
