#show row(call(C), time(T)) : hasArrived(C, T).
