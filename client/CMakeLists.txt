kbn_library(client USES net model PACKAGES libcurl jansson)
