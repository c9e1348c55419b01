kbn_program(kbnctl USES router monitor probes aggregator client knowledge)
