//go:build linux

package bus_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"strconv"
	"strings"

	"github.com/rota/rota/cluster"
	"github.com/rota/rota/scheduler"
	"github.com/rota/rota/semaphore"
	"github.com/rota/rota/server"
)

type conn = server.Conn[struct{}]

// kinds are the errors that a reply names, as a client cannot use errors.Is.
var kinds = map[string]error{
	"absent": cluster.ErrNoRecipient, "large": cluster.ErrMessageTooLarge, "late": context.DeadlineExceeded,
	"refused": semaphore.ErrRefused, "full": scheduler.ErrQueueFull,
}

// commands answers each with "= " and its result. If blocking, it uses those forms, off the loop.
func (p *program) commands(blocking bool) server.TCPService {
	return server.TCPHandler[struct{}]{
		Framing:  server.Lines{},
		Draining: func(c *conn) { log.Println(nameOf(c.Worker()), "is draining") }, // and it stays open
		Frame: func(c *conn, frame []byte) error {
			result, err := p.obey(c, blocking, strings.SplitN(string(frame), " ", 4))
			for kind, target := range kinds {
				if errors.Is(err, target) {
					result, err = kind, nil
				}
			}
			if err != nil {
				result = err
			}
			_, err = c.WriteFrame(fmt.Append(nil, "= ", result))
			return err
		},
	}
}

func (p *program) obey(c *conn, blocking bool, words []string) (any, error) {
	words = append(words, "", "", "")
	t, verb := c.Task(), words[0]
	offload := func(fn func(context.Context) (any, error)) (any, error) { return scheduler.Offload(t, fn) }
	ch := map[string]*channel{"patient": p.patient, "hasty": p.hasty}[words[1]]
	number, _ := strconv.Atoi(words[2]) // not every command has one
	topics, topic, text := p.topics[words[1]], words[2], words[3]
	switch {
	case verb == "who":
		return nameOf(c.Worker()), nil
	case verb == "stick":
		passGate("loop")
		return "ok", nil
	case verb == "reload":
		return offload(func(ctx context.Context) (any, error) { return "ok", p.srv.Reload(ctx) })
	case verb == "scale":
		return offload(func(ctx context.Context) (any, error) { return "ok", p.srv.Scale(ctx, number) })

	case verb == "send" && blocking:
		return offload(func(ctx context.Context) (any, error) { return "ok", ch.SendBlocking(ctx, number, text) })
	case verb == "send":
		return "ok", ch.Send(t, number, text)
	case verb == "broadcast" && blocking:
		return offload(func(ctx context.Context) (any, error) { return "ok", ch.BroadcastBlocking(ctx, text) })
	case verb == "broadcast":
		return "ok", ch.Broadcast(t, text)
	case verb == "request" && blocking:
		return offload(func(ctx context.Context) (any, error) { return ch.RequestBlocking(ctx, number, text) })
	case verb == "request":
		return ch.Request(t, number, text)

	case verb == "subscribe":
		return "ok", c.Subscribe(topics, topic)
	case verb == "publish":
		return "ok", topics.Publish(topic, []byte(text))
	case verb == "count" && blocking:
		return offload(func(ctx context.Context) (any, error) { return topics.SubscribersBlocking(ctx, topic) })
	case verb == "count":
		return topics.Subscribers(t, topic)
	default:
		return nil, fmt.Errorf("there is no command %q", verb)
	}
}
