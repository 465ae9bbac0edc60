// Package backpressure makes a slow consumer slow its producer, so that memory
// stays bounded.
package backpressure
