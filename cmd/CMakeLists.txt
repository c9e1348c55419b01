add_library(kbn_daemon STATIC common/daemon.c common/data_folder.c common/host_files.c)
target_include_directories(kbn_daemon PUBLIC common)
kbn_link(kbn_daemon USES model PACKAGES libuv)

file(GLOB programs CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(program ${programs})
    get_filename_component(folder ${program} DIRECTORY)
    add_subdirectory(${folder})
endforeach()
