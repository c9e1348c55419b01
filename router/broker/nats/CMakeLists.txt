kbn_library(router/broker/nats USES router/broker net)
