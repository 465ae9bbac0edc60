package moves

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
)

// resumer is a client that keeps its place in the topic "news", whose messages count from 0.
type resumer struct {
	*client
	position string
	got      int
}

func (r *resumer) reconnect(s *site) {
	r.Close()
	r.client = s.connect(r.kind)
	r.write(r.frame("resume news " + r.position))
}

func (r *resumer) readUpTo(s *site, n int) {
	s.Helper()
	for ; r.got < n; r.got++ {
		text := r.next()
		fields := strings.Fields(text)
		if len(fields) != 4 || fields[0] != "message" || fields[3] != fmt.Sprint(r.got) {
			s.Fatalf("%v: got %q as message %d", r.kind, text, r.got)
		}
		r.position = fields[1]
	}
}

func TestClientsThatReconnectOrMoveThroughReloadsGetWhatTheyMissed(t *testing.T) {
	t.Parallel()
	s := start(t, Settings{Workers: 2, History: true})
	var clients []*resumer
	for _, c := range s.connectEach(append(stateful, stateful...)) {
		c.write(c.frame("resume news ")) // before the primary has numbered anything
		fields := strings.Fields(c.next())
		equal(s, "the first frame", fields[0], "start")
		clients = append(clients, &resumer{client: c, position: fields[1]})
	}
	publisher, published, random := s.connect(plainTCP), 0, rand.New(rand.NewPCG(1, 2))
	for round := range 12 {
		if round%4 == 0 {
			s.beginReload()
		}
		for range 100 {
			publisher.write(append(publisher.frame(fmt.Sprint("publish news ", published)), publisher.frame("publish other x")...))
			published++
		}
		for _, c := range clients {
			c.readUpTo(s, published-random.IntN(150))
			if random.IntN(2) == 0 {
				c.reconnect(s)
			}
		}
		if round%4 == 3 {
			s.awaitExits()
		}
	}
	last := publisher.ask(fmt.Sprint("store news ", published)).text
	for _, c := range clients {
		c.readUpTo(s, published+1)
		equal(s, "the last position", c.position, last)
	}
}

func TestHistoryOutlivesEveryWorkerButNotThePrimary(t *testing.T) {
	t.Parallel()
	s, restarted := start(t, Settings{History: true}), start(t, Settings{History: true})
	publisher := s.connect(plainTCP)
	first, second := publisher.ask("store news one").text, publisher.ask("store news two").text
	s.reload()
	s.reload()
	c := s.connect(plainWS)
	c.write(c.frame("resume news " + first))
	equal(s, "the frame", c.next(), "message "+second+" news two")

	c = restarted.connect(plainWS)
	c.write(c.frame("resume news " + first))
	equal(s, "the frame", strings.Fields(c.next())[0], "gap")
}
