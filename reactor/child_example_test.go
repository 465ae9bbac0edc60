package reactor_test

import (
	"context"
	"fmt"
	"log"
	"os/exec"
	"strings"

	"github.com/rota/rota/reactor"
	"github.com/rota/rota/scheduler"
)

// A task has gofmt tidy some source, while its loop is free to serve others.
func ExampleOutput() {
	loop, err := reactor.New(reactor.Config{})
	if err != nil {
		log.Fatal(err)
	}
	scheduler.Go(context.Background(), loop.Loop, func(t *scheduler.Task) ([]byte, error) {
		cmd := exec.Command("gofmt")
		cmd.Stdin = strings.NewReader("var   answer=6*7")
		stdout, stderr, err := reactor.Output(t, cmd, 1<<20)
		if err != nil {
			return nil, fmt.Errorf("gofmt: %w: %s", err, stderr)
		}
		return stdout, nil
	}).OnSettled(func(tidy []byte, err error) { fmt.Println(string(tidy), err) })

	if err := loop.Run(context.Background()); err != nil {
		log.Fatal(err)
	}
	// Output: var answer = 6 * 7 <nil>
}
