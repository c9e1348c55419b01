kbn_program(kbnctl USES probes aggregator client knowledge)
