package backpressure_test

import (
	"context"
	"fmt"
	"log"
	"strings"

	"github.com/rota/rota/backpressure"
	"github.com/rota/rota/scheduler"
)

func ExamplePipe() {
	loop, err := scheduler.New(scheduler.Config{})
	if err != nil {
		log.Fatal(err)
	}
	shout := func(t *scheduler.Task, line string) (string, error) {
		return scheduler.Compute(t, func(context.Context) (string, error) { return strings.ToUpper(line), nil })
	}
	show := backpressure.SinkFunc[string](func(_ *scheduler.Task, line string) error {
		_, err := fmt.Println(line)
		return err
	})
	scheduler.Go(context.Background(), loop, func(t *scheduler.Task) (struct{}, error) {
		lines := backpressure.Lines(backpressure.FromReader(strings.NewReader("one\ntwo\nthree"), nil), 80)
		return struct{}{}, backpressure.Pipe(t, backpressure.Map(t, lines, 2, shout), show)
	}).OnSettled(func(_ struct{}, err error) { fmt.Println("error:", err) })
	if err := loop.Run(context.Background()); err != nil {
		log.Fatal(err)
	}
	// Output:
	// ONE
	// TWO
	// THREE
	// error: <nil>
}
