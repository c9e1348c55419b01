kbn_library(net USES model PACKAGES libuv libcurl libnats openssl)
target_link_libraries(kbn_net PUBLIC Threads::Threads)
