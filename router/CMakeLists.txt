kbn_library(router USES client knowledge topology PACKAGES jansson openssl)
