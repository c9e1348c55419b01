#show row(name(N), delay(D), C) : hasDelay(C, D), atStop(C, S), hasName(S, N).
