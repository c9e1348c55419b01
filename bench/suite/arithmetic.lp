#show row(call(C), minutes(ratio(D, 60))) : hasDelay(C, D).
