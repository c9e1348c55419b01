kbn_library(router USES client topology PACKAGES jansson openssl)
