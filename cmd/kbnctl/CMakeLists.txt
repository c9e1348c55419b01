kbn_program(kbnctl USES router/daemon monitor probes aggregator client knowledge daemon)
