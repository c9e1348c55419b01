kbn_library(router/mesh USES router/broker router/link topology PACKAGES libzstd)
