// Package ratelimit bounds how often something happens, and says when to come back.
//
//	logins, err := ratelimit.New(ratelimit.Config{Name: "logins", Rate: 100, Burst: 20})
//	...
//	if err := logins.Allow(task, 1); err != nil {
//		return err
//	}
//
// A limiter is a token bucket: it holds Burst, starts full, and refills evenly at its rate. A call that is
// refused takes nothing. In process mode a rate holds for the whole service, and with a [Store] for all
// its instances. [Keyed] gives each client or tenant a rate of its own.
//
// Package server has middleware that does this for routes and frames.
package ratelimit
