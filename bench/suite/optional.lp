#show row(call(C), delay(D), time(T)) : hasDelay(C, D), hasArrived(C, T).
#show row(call(C), delay(D)) : hasDelay(C, D), not hasArrived(C, _).
