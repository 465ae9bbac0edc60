// Package ratestore is what package ratelimit needs of a server that keeps buckets for several instances.
package ratestore

import (
	"time"

	"github.com/rota/rota/internal/base/keyhash"
)

// Rate identifies a set of buckets in every instance.
type Rate struct {
	Name    string
	MaxKeys int
}

// Charge asks to add Cost to the debt of one bucket, if that stays within Depth.
// A debt is the time until the bucket is full again.
type Charge struct {
	Rate        Rate
	Key         keyhash.Digest
	Cost, Depth time.Duration
}

// Answer is the outcome of a [Charge]. The zero value means that the store gave none.
type Answer struct {
	Refused bool
	// Debt is the bucket's, after the charge.
	Debt time.Duration
}

// Store keeps buckets. It is safe from any goroutine.
type Store interface {
	// Take never blocks. It calls done once and soon, from any goroutine, perhaps before it returns. done must not block.
	Take(charge Charge, done func(Answer))
}
