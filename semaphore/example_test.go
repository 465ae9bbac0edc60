package semaphore_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/rota/rota/scheduler"
	"github.com/rota/rota/semaphore"
)

func Example() {
	ctx := context.Background()
	imports, err := semaphore.New(semaphore.Config{Limit: 1, Queue: 1})
	if err != nil {
		log.Fatal(err)
	}
	loop, err := scheduler.New(scheduler.Config{})
	if err != nil {
		log.Fatal(err)
	}
	for job := range 3 {
		scheduler.Go(ctx, loop, func(t *scheduler.Task) (string, error) {
			permit, err := imports.Acquire(t, 1)
			if err != nil {
				return "", err
			}
			defer permit.Release()
			return "done", t.Sleep(time.Millisecond)
		}).OnSettled(func(result string, err error) { fmt.Println(job, result, err) })
	}
	if err := loop.Run(ctx); err != nil {
		log.Fatal(err)
	}
	// Output:
	// 2  semaphore: refused: the queue is full
	// 0 done <nil>
	// 1 done <nil>
}
