kbn_library(router/link/nats USES router/link net)
