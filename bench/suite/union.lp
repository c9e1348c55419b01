#show row(call(C), 1, D) : hasDelay(C, D).
#show row(call(C), 2, T) : hasArrived(C, T).
