cmake_minimum_required(VERSION 3.20)
project(kbn VERSION 0.1.0 LANGUAGES C)

option(KBN_WERROR "Treat compiler warnings as errors" OFF)
set(KBN_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

include(cmake/flags.cmake)
include(cmake/targets.cmake)
enable_testing()

# Lowest layer first: a folder can name only targets that stand before it.
foreach(folder base model net topology knowledge probes client monitor aggregator router portal
               cmd bench examples packaging tests)
    if(EXISTS ${PROJECT_SOURCE_DIR}/${folder}/CMakeLists.txt)
        add_subdirectory(${folder})
    endif()
endforeach()
