kbn_library(net USES model PACKAGES libuv libcurl)
target_link_libraries(kbn_net PUBLIC Threads::Threads)
