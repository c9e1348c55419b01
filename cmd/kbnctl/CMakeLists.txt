kbn_program(kbnctl USES aggregator client)
