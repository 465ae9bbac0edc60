//go:build linux

package load

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"time"

	"github.com/rota/rota/bench/compare/internal/peer"
)

// Devices is a set of devices that are logged in to a gateway like examples/gateway.
type Devices struct {
	DevicePort, PushPort int
	devices              conns
}

// GrowTo logs devices in until there are size of them.
func (f *Devices) GrowTo(ctx context.Context, size int) error {
	return f.devices.growTo(ctx, size, func(i int) (Conn, error) {
		conn, err := dialFrom(ctx, nthSource(i), f.DevicePort)
		if err == nil {
			login := peer.Frame(fmt.Sprintf("LOGIN device-%d %s", i, peer.DeviceToken))
			_, err = conn.roundTrip(login, checkExactly(string(peer.Frame("WELCOME"))))
		}
		return conn, err
	})
}

// Push sends commands to devices at random, one at a time. The result's latencies
// run from the start of a POST until the device has its frame.
func (f *Devices) Push(ctx context.Context, duration time.Duration) (result Result, err error) {
	operator, err := Dial(ctx, f.PushPort)
	if err != nil {
		return result, err
	}
	defer operator.Close()
	defer context.AfterFunc(ctx, operator.Close)()
	replies, choice := bufio.NewReader(operator.tcp), rand.New(rand.NewPCG(1, 1))
	var latencies []time.Duration
	for start := time.Now(); result.Replies == 0 || result.Elapsed < duration; result.Elapsed = time.Since(start) {
		id, command := choice.IntN(len(f.devices)), fmt.Sprint("command ", result.Replies)
		post := append(postHead(fmt.Sprint("/devices/device-", id), int64(len(command))), command...)
		deadline := time.Now().Add(replyTimeout)
		if err := errors.Join(operator.tcp.SetDeadline(deadline), f.devices[id].tcp.SetDeadline(deadline)); err != nil {
			return result, err
		}
		began := time.Now()
		if _, err := operator.tcp.Write(post); err != nil {
			return result, fmt.Errorf("%w: %w", ErrLost, err)
		}
		if err := expectFrame(f.devices[id].tcp, "PUSH "+command); err != nil {
			return result, err
		}
		latencies = append(latencies, time.Since(began))
		if err := expectAccepted(replies); err != nil {
			return result, err
		}
		result.Replies++
	}
	result.P50, result.P99 = percentile(latencies, 50), percentile(latencies, 99)
	return result, nil
}

// expectFrame answers any heartbeats that come first.
func expectFrame(device io.ReadWriter, want string) error {
	for {
		message, err := peer.ReadFrame(device)
		if message == "PING" {
			if _, err = device.Write(peer.Frame("PONG")); err == nil {
				continue
			}
		}
		if err != nil {
			return fmt.Errorf("%w: %w", ErrLost, err)
		}
		if message != want {
			return fmt.Errorf("%w: a device got %.100q, not %q", ErrWrongReply, message, want)
		}
		return nil
	}
}

func expectAccepted(replies *bufio.Reader) error {
	reply, err := http.ReadResponse(replies, nil)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrLost, err)
	}
	if reply.StatusCode != http.StatusAccepted {
		err = fmt.Errorf("%w: %q for a push", ErrWrongReply, reply.Status)
	}
	return errors.Join(err, reply.Body.Close())
}

// Close resets every connection.
func (f *Devices) Close() { f.devices.close() }
