kbn_library(router/link/selector USES router/link/direct router/link/mqtt router/link/nats)
