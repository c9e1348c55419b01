#show row(call(C)) : at(A, hasDelay(C, _)), at(B, hasArrived(C, _)), 1000 <= B - A, B - A <= 3000.
