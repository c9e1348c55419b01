kbn_program(kbnctl USES client)
