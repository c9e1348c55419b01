kbn_library(monitor USES probes client)
