delay(T, C, D) :- hasStt(T, C), hasDelay(C, D).
#show row(trip(T), count(N), worst(W)) : delay(T, _, W), W = #max { D : delay(T, _, D) },
    N = #count { C, D : delay(T, C, D) }, N > 1.
