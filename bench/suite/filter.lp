#show row(call(C), delay(D)) : hasDelay(C, D), D > 120.
#show row(call(C), delay(D)) : hasDelay(C, D), D < 0.
