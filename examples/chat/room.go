package main

import (
	"encoding/json"
	"errors"
	"fmt"

	"golang.org/x/time/rate"

	"github.com/rota/rota/cluster"
	"github.com/rota/rota/scheduler"
	"github.com/rota/rota/server"
	"github.com/rota/rota/server/websocket"
)

const (
	topic          = "lobby"
	linesPerSecond = 5
	stateVersion   = 1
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

// counter awaits the next guest's number.
type counter func(*scheduler.Task) (int, error)

// newCounter counts in the primary. In process mode, each worker would otherwise have a guest-1 of its own.
func newCounter(srv *server.Server) (counter, error) {
	arrivals := 0
	numbers, err := server.NewChannel(srv, cluster.ChannelConfig[struct{}, int]{
		Name: "guest numbers",
		OnPrimary: func(*scheduler.Task, struct{}) (int, error) {
			arrivals++
			return arrivals, nil
		},
	})
	return func(t *scheduler.Task) (int, error) { return numbers.Request(t, cluster.ToPrimary, struct{}{}) }, err
}

type room struct {
	topics    *server.Topics
	nextGuest counter
}

func newRoom(nextGuest counter) (server.HandlerFunc, error) {
	topics, err := server.NewTopics(server.TopicsConfig{})
	if err != nil {
		return nil, err
	}
	r := &room{topics: topics, nextGuest: nextGuest}
	return websocket.New(websocket.Handler[guest]{MaxMessage: 2 << 10, Open: r.join, Message: r.say, Close: r.leave, Save: save, Restore: restore})
}

func newGuest(name string) guest { return guest{name, rate.NewLimiter(linesPerSecond, linesPerSecond)} }

// save and restore keep a guest in the room through a reload. The subscription moves by itself.
func save(c *conn) (server.SavedState, error) {
	return server.SavedState{Version: stateVersion, Data: []byte(c.State.name)}, nil
}

func restore(c *conn, saved server.SavedState) error {
	if saved.Version != stateVersion {
		return errors.New("an unknown version") // which closes the connection
	}
	c.State = newGuest(string(saved.Data))
	return nil
}

func (r *room) join(c *conn) error {
	number, err := r.nextGuest(c.Task())
	if err != nil {
		return err
	}
	c.State = newGuest(fmt.Sprint("guest-", number))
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
	if c.State.name != "" {
		_ = r.announce(event{Kind: "left", Guest: c.State.name}) // an overloaded room can do without it
	}
}

func (r *room) announce(e event) error {
	return r.topics.Publish(topic, e.encode())
}
