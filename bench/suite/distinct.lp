#show row(call(C)) : hasDelay(C, _).
