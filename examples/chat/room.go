package main

import (
	"encoding/json"
	"fmt"
	"sync/atomic"

	"golang.org/x/time/rate"

	"github.com/rota/rota/server"
	"github.com/rota/rota/server/websocket"
)

const (
	topic          = "lobby"
	linesPerSecond = 5
)

// event is what the page receives. A guest sends bare text, and so cannot pose as another.
type event struct {
	Kind  string `json:"kind"` // welcome, joined, said or left
	Guest string `json:"guest"`
	Text  string `json:"text,omitempty"`
}

func (e event) encode() []byte {
	data, _ := json.Marshal(e) // strings cannot fail
	return data
}

type guest struct {
	name string
	pace *rate.Limiter
}

type conn = websocket.Conn[guest]

type room struct {
	topics   *server.Topics
	arrivals atomic.Int64
}

func newRoom() (server.HandlerFunc, error) {
	topics, err := server.NewTopics(server.TopicsConfig{})
	if err != nil {
		return nil, err
	}
	r := &room{topics: topics}
	return websocket.New(websocket.Handler[guest]{MaxMessage: 2 << 10, Open: r.join, Message: r.say, Close: r.leave})
}

func (r *room) join(c *conn) error {
	c.State = guest{fmt.Sprint("guest-", r.arrivals.Add(1)), rate.NewLimiter(linesPerSecond, linesPerSecond)}
	if _, err := c.Send(websocket.Message{Data: event{Kind: "welcome", Guest: c.State.name}.encode()}); err != nil {
		return err
	}
	if err := c.Subscribe(r.topics, topic); err != nil {
		return err
	}
	return r.announce(event{Kind: "joined", Guest: c.State.name})
}

func (r *room) say(c *conn, m websocket.Message) error {
	if m.Binary {
		return &websocket.CloseError{Code: 1003, Reason: "this chat takes only text"}
	}
	// A guest who floods is slowed, or the others would be dropped for not keeping up.
	if delay := c.State.pace.Reserve().Delay(); delay > 0 {
		if err := c.Task().Sleep(delay); err != nil {
			return err
		}
	}
	return r.announce(event{Kind: "said", Guest: c.State.name, Text: string(m.Data)})
}

func (r *room) leave(c *conn, _ error) {
	_ = r.announce(event{Kind: "left", Guest: c.State.name}) // an overloaded room can do without it
}

func (r *room) announce(e event) error {
	return r.topics.Publish(topic, e.encode())
}
