// Package backpressure makes a slow consumer slow its producer, so that memory
// stays bounded.
//
// # Pipelines
//
// A [Source] yields values and a [Sink] takes them. [Pipe] moves them across in
// a task, and asks for the next only when the last was taken, so a pause travels
// all the way upstream, to the peer's socket:
//
//	rows := backpressure.Map(t, backpressure.Lines(r.Source(), 64<<10), 8, parse)
//	err := backpressure.Pipe(t, rows, backpressure.SinkFunc[Row](store))
//
// [Lines], [Map] and [Transform] make one source from another, and own it from
// then on. Pipe ends its sink and stops its source exactly once, with the first
// error from any stage, and returns that error. Whoever does not give a source to
// Pipe must call its Stop.
//
// Connections, request and response bodies and files are streams; see packages
// reactor and server. [FromReader], [FromWriter], [NewReader] and [NewWriter]
// adapt to package io. A [Buffer] lets callbacks feed a pipeline.
//
// # Bytes are borrowed
//
// A []byte from Next is valid until the next call on that source, and one given
// to Send until Send returns. Stages that queue a []byte copy it. Values of
// every other type are handed over for good. Debug mode overwrites what a source
// lent when its time is up.
//
// # Goroutines
//
// Streams are loop-only, and the methods that take a task await. One task at a
// time may read a source. A call from another goroutine gives an error, which is logged.
package backpressure
