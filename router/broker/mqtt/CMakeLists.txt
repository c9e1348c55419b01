kbn_library(router/broker/mqtt USES router/broker net)
