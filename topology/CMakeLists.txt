kbn_library(topology USES model)
