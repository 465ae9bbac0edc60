package main

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base32"
	"encoding/json"
	"errors"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"github.com/rota/rota/server"
	"github.com/rota/rota/server/websocket"
)

const (
	topic          = "lobby"
	linesPerSecond = 5
	stateVersion   = 1

	closeUnsupported = 1003
	closeTryLater    = 1013
)

// line is what a guest sends. The page sends it again until it sees it in the room, and shows each ID once.
type line struct {
	ID   string `json:"id,omitempty"`
	Text string `json:"text,omitempty"`
}

// event is what happens in the room. The server fills in Guest, so nobody can pose as another.
type event struct {
	Kind  string `json:"kind"` // welcome, joined, said or left
	Guest string `json:"guest"`
	line
}

func (e event) encode() []byte {
	data, _ := json.Marshal(e) // strings cannot fail
	return data
}

// frame is what the page receives: an event, or the start of the history, or a gap in it.
type frame struct {
	Kind     string          `json:"kind"`
	Position string          `json:"position,omitempty"`
	Event    json.RawMessage `json:"event,omitempty"`
}

func (f frame) encode() []byte {
	data, _ := json.Marshal(f) // the event is valid JSON
	return data
}

type guest struct {
	name  string
	after string // the position at which to join
	pace  *rate.Limiter
}

type conn = websocket.Conn[guest]

type room struct{ topics *server.Topics }

func newRoom(broker server.Broker) (server.HandlerFunc, error) {
	topics, err := server.NewTopics(server.TopicsConfig{
		History: server.History{Messages: 500, Age: 24 * time.Hour},
		Broker:  broker,
		Encode: func(d server.Delivery) []byte {
			return frame{d.Kind.String(), d.Position.String(), d.Data}.encode()
		},
	})
	if err != nil {
		return nil, err
	}
	r := room{topics}
	return websocket.New(websocket.Handler[guest]{
		MaxMessage: 4 << 10, Accept: admit, Open: r.join, Message: r.say, Close: r.leave, Save: save, Restore: restore,
	})
}

func newGuest(name string) guest {
	return guest{name: name, pace: rate.NewLimiter(linesPerSecond, linesPerSecond)}
}

// nameOf derives a name from a secret that the page keeps. So it is the same on every instance and after a restart.
func nameOf(secret string) string {
	sum := sha256.Sum256([]byte(secret))
	return "guest-" + strings.ToLower(base32.StdEncoding.EncodeToString(sum[:5]))
}

func admit(_ *server.Response, r *server.Request) (guest, error) {
	query := r.Query()
	g := newGuest(nameOf(cmp.Or(query.Get("secret"), rand.Text())))
	g.after = cmp.Or(query.Get("after"), server.FromOldest)
	return g, nil
}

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

func (r room) join(c *conn) error {
	welcome := frame{Kind: "message", Event: event{Kind: "welcome", Guest: c.State.name}.encode()}
	if _, err := c.Send(websocket.Message{Data: welcome.encode()}); err != nil {
		return err
	}
	if err := c.Resume(r.topics, topic, c.State.after); err != nil {
		return err
	}
	r.announce("joined", c)
	return nil
}

func (r room) say(c *conn, m websocket.Message) error {
	var said line
	if m.Binary || json.Unmarshal(m.Data, &said) != nil {
		return &websocket.CloseError{Code: closeUnsupported, Reason: `this chat takes only text such as {"id":"1","text":"Hello"}`}
	}
	// A guest who floods is slowed, or would push everybody's lines out of the history.
	if delay := c.State.pace.Reserve().Delay(); delay > 0 {
		if err := c.Task().Sleep(delay); err != nil {
			return err
		}
	}
	if _, err := r.topics.PublishWait(c.Task(), topic, event{"said", c.State.name, said}.encode()); err != nil {
		return &websocket.CloseError{Code: closeTryLater, Reason: "the line could not be published"}
	}
	return nil
}

func (r room) leave(c *conn, _ error) { r.announce("left", c) }

func (r room) announce(kind string, c *conn) {
	_ = r.topics.Publish(topic, event{Kind: kind, Guest: c.State.name}.encode()) // a room in trouble can do without it
}
