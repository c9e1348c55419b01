kbn_library(router/link/direct USES router/link net)
