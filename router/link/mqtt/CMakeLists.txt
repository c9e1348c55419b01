kbn_library(router/link/mqtt USES router/link net)
