package cluster_test

import (
	"context"
	"fmt"
	"log"

	"github.com/rota/rota/cluster"
	"github.com/rota/rota/scheduler"
)

// The primary keeps one total for all workers, whether they are loops or processes.
func ExampleChannel() {
	var tally *cluster.Channel[int, int]
	c := cluster.New(cluster.Config{
		Workers: 3,
		OnStart: func(t *scheduler.Task, _ *cluster.Worker) error {
			_, err := tally.Request(t, cluster.ToPrimary, 1)
			return err
		},
	})
	total := 0 // messages are handled one at a time, so it needs no lock
	tally, err := cluster.NewChannel(c, cluster.ChannelConfig[int, int]{
		Name: "tally",
		OnPrimary: func(_ *scheduler.Task, more int) (int, error) {
			total += more
			return total, nil
		},
	})
	if err != nil {
		log.Fatal(err)
	}

	ctx, stop := context.WithCancel(context.Background())
	if err := c.Start(ctx); err != nil {
		log.Fatal(err)
	}
	fmt.Println(tally.RequestBlocking(ctx, cluster.ToPrimary, 10))

	stop()
	fmt.Println("stopped:", c.Wait())
	// Output:
	// 13 <nil>
	// stopped: <nil>
}
