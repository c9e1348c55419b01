kbn_library(router/pipeline USES router/semantic)
