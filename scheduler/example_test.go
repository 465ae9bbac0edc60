package scheduler_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/rota/rota/scheduler"
)

// Ticks run first, then microtasks, then the phases in turn.
func Example() {
	loop, err := scheduler.New(scheduler.Config{})
	if err != nil {
		log.Fatal(err)
	}
	loop.SetTimeout(0, func() {
		loop.SetTimeout(0, func() { fmt.Println("timeout") })
		loop.SetImmediate(func() { fmt.Println("immediate") })
		loop.QueueMicrotask(func() { fmt.Println("microtask") })
		loop.NextTick(func() { fmt.Println("tick") })
	})
	if err := loop.Run(context.Background()); err != nil {
		log.Fatal(err)
	}
	// Output:
	// tick
	// microtask
	// immediate
	// timeout
}

func ExampleGo() {
	ctx := context.Background()
	loop, err := scheduler.New(scheduler.Config{})
	if err != nil {
		log.Fatal(err)
	}
	square := func(n int) *scheduler.Future[int] {
		return scheduler.Go(ctx, loop, func(t *scheduler.Task) (int, error) {
			return n * n, t.Sleep(time.Millisecond) // the loop serves the others meanwhile
		})
	}
	scheduler.Go(ctx, loop, func(t *scheduler.Task) ([]int, error) {
		return scheduler.All(loop, square(2), square(3), square(4)).Await(t)
	}).OnSettled(func(squares []int, err error) { fmt.Println(squares, err) })
	if err := loop.Run(ctx); err != nil {
		log.Fatal(err)
	}
	// Output: [4 9 16] <nil>
}

func ExampleTask_With() {
	ctx := context.Background()
	loop, err := scheduler.New(scheduler.Config{})
	if err != nil {
		log.Fatal(err)
	}
	scheduler.Go(ctx, loop, func(t *scheduler.Task) (any, error) {
		brief, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		fmt.Println("inside:", t.With(brief, func() error { return t.Sleep(time.Hour) }))
		fmt.Println("after:", t.Err())
		return nil, nil
	})
	if err := loop.Run(ctx); err != nil {
		log.Fatal(err)
	}
	// Output:
	// inside: context deadline exceeded
	// after: <nil>
}

func ExampleLoop_Post() {
	loop, err := scheduler.New(scheduler.Config{})
	if err != nil {
		log.Fatal(err)
	}
	release := loop.Hold() // or the loop could end before the goroutine posts
	go func() {
		answer := 6 * 7
		if err := loop.Post(func() { fmt.Println(answer); release() }); err != nil {
			log.Fatal(err)
		}
	}()
	if err := loop.Run(context.Background()); err != nil {
		log.Fatal(err)
	}
	// Output: 42
}

func ExampleEach() {
	ctx := context.Background()
	loop, err := scheduler.New(scheduler.Config{})
	if err != nil {
		log.Fatal(err)
	}
	scheduler.Go(ctx, loop, func(t *scheduler.Task) (total int, err error) {
		rows, err := scheduler.Offload(t, func(context.Context) ([]int, error) {
			time.Sleep(time.Millisecond) // blocks a pool's goroutine, not the loop
			return []int{1, 2, 3}, nil
		})
		if err != nil {
			return 0, err
		}
		err = scheduler.Each(t, rows, func(row int) error { // gives way to I/O after each slice
			total += row
			return nil
		})
		return total, err
	}).OnSettled(func(total int, err error) { fmt.Println(total, err) })
	if err := loop.Run(ctx); err != nil {
		log.Fatal(err)
	}
	// Output: 6 <nil>
}
