kbn_library(monitor USES probes client PACKAGES jansson)
