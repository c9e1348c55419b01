kbn_program(kbnctl USES router probes aggregator client knowledge)
