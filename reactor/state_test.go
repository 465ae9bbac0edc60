package reactor

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/rota/rota/internal/driver"
	"github.com/rota/rota/internal/driver/sim"
)

func TestSimulatorCatchesAConnectionInAWrongState(t *testing.T) {
	for want, misuse := range map[string]func(*Conn){
		"":                                     (*Conn).CloseWrite,
		`moved from "writable" to "FIN sent"`:  func(c *Conn) { c.move(&c.out, outputFINSent) },
		`moved from "discarding" to "reading"`: func(c *Conn) { c.Close(); c.moveInput(inputReading) },
		"input is held while there is":         func(c *Conn) { c.flags |= paused },
		"queued output is being sent":          func(c *Conn) { c.output.Add([]byte("forgotten")) },
	} {
		network := sim.New(1, sim.Faults{})
		forget := driver.Register("checked", network)
		loop, err := New(Config{Driver: "checked"})
		forget()
		if err != nil {
			t.Fatal(err)
		}
		ctx, stop := context.WithCancel(t.Context())
		ln, err := loop.Listen(":0", func(c *Conn) Handler {
			misuse(c)
			loop.SetTimeout(time.Millisecond, func() { loop.SetImmediate(stop) }) // after the next poll
			return nil
		})
		if err == nil {
			_, err = network.Connect(driver.Address{Network: "tcp", Name: ln.Addr().String()})
		}
		if err != nil {
			t.Fatal(err)
		}
		_ = loop.Run(ctx) // it ends by being stopped
		stop()
		if got := network.Violation(); (got == nil) != (want == "") || got != nil && !strings.Contains(got.Error(), want) {
			t.Errorf("the simulator reported %v, want %q", got, want)
		}
	}
}
