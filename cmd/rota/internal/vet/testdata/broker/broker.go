// Package broker is a key-value store and a chat room, as a newcomer might write them.
package broker

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"log"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/rota/rota/backpressure"
	"github.com/rota/rota/cluster"
	"github.com/rota/rota/scheduler"
	"github.com/rota/rota/server"
	"github.com/rota/rota/server/websocket"
)

type command struct {
	verb string
	key  string
	args [][]byte
}

func parse(line []byte) (cmd command) {
	fields := bytes.Fields(line)
	cmd.verb, cmd.key = string(fields[0]), string(fields[1])
	cmd.args = fields[2:]
	return cmd
}

type entry struct {
	value   []byte
	expires time.Time
}

type Store struct {
	mu      sync.Mutex
	entries map[string]*entry
	journal *bufio.Writer
	scratch []byte
	log     chan string
}

func Open(file *os.File) *Store {
	s := &Store{entries: map[string]*entry{}, journal: bufio.NewWriter(file), log: make(chan string, 1024)}
	go func() {
		for line := range s.log {
			log.Print(line)
		}
	}()
	return s
}

func (s *Store) set(key string, value []byte) { s.entries[key] = &entry{value: value} }

func (s *Store) frame(c *server.Conn[struct{}], line []byte) error {
	cmd := parse(line)
	s.log <- cmd.verb
	s.mu.Lock()
	switch cmd.verb {
	case "SET":
		s.set(cmd.key, cmd.args[0]) // want "borrowed bytes escape into s through broker.Store.set"
	case "SETNX":
		value := make([]byte, len(cmd.args[0]))
		copy(value, cmd.args[0])
		s.set(cmd.key, value)
	case "REPLACE":
		if e, ok := s.entries[cmd.key]; ok {
			e.value = slices.Clone(cmd.args[0])
			e.value = cmd.args[0] // want "escape into e.value"
		}
	case "EXPIRE":
		seconds := binary.BigEndian.Uint32(cmd.args[0])
		c.Worker().Loop().SetTimeout(time.Duration(seconds), func() { delete(s.entries, cmd.key) })
	case "SAVE":
		s.journal.Flush() // want "bufio.Writer.Flush blocks"
	default:
		s.scratch = append(s.scratch[:0], line...)
		s.mu.Unlock()
		return c.WaitDrain(c.Task())
	}
	s.mu.Unlock()
	_, err := c.WriteFrame(line)
	return err
}

func (s *Store) Handler() server.TCPHandler[struct{}] {
	var h server.TCPHandler[struct{}]
	h.Frame = s.frame
	return h
}

func (s *Store) Sweep(w *cluster.Worker) {
	w.Go(func(t *scheduler.Task) error {
		for t.Sleep(time.Second) == nil {
			s.mu.Lock()
			for key, e := range s.entries {
				if time.Now().After(e.expires) {
					delete(s.entries, key)
				}
				t.Checkpoint() // want "s.mu, locked .*Checkpoint awaits"
			}
			s.mu.Unlock()
			t.Offload(func(context.Context) error {
				s.mu.Lock()
				defer s.mu.Unlock()
				return s.journal.Flush()
			})
		}
		return nil
	})
}

type member = *websocket.Conn[string]

type room struct {
	mu      sync.Mutex
	members map[member]bool
	recent  []websocket.Message
}

func (r *room) broadcast(m websocket.Message) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for c := range r.members {
		c.Send(m)
	}
}

func (r *room) handler() (server.HandlerFunc, error) {
	return websocket.New(websocket.Handler[string]{
		Accept: func(_ *server.Response, r *server.Request) (string, error) { return r.Query().Get("name"), nil },
		Open: func(c member) error {
			r.members[c] = true
			return nil
		},
		Message: func(_ member, m websocket.Message) error {
			r.broadcast(m)
			r.recent = append(r.recent, websocket.Message{Data: []byte(string(m.Data))})
			r.recent = append(r.recent, m) // want "borrowed bytes escape into r.recent"
			return nil
		},
	})
}

type upload struct {
	task *scheduler.Task
	size int
}

func (u *upload) start(t *scheduler.Task) { u.task = t }

var chunks [][]byte

func Upload(w *server.Response, r *server.Request) error {
	u := &upload{}
	u.start(r.Task())
	var body backpressure.Source[[]byte] = r.Source()
	for {
		chunk, err := body.Next(u.task)
		if err != nil {
			return w.JSON(200, u.size)
		}
		u.size += len(chunk)
		chunks = append(chunks, chunk) // want "borrowed bytes escape into the global chunks"
	}
}
