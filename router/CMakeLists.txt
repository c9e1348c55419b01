# Each part can include only the headers of those that its own CMakeLists.txt names.
foreach(part broker link mesh semantic pipeline daemon)
    add_subdirectory(${part})
endforeach()

# The unit tests link with this.
add_library(kbn_router ALIAS kbn_router_daemon)
