package server_test

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/scheduler"
	"github.com/rota/rota/server"
)

func TestTopicGivesAllKindsOnAllWorkersOneOrder(t *testing.T) {
	rig.Each(t, func(r *rig.Rig) {
		const publishers, each = 3, 50
		s := topicStart(r, 3, server.TopicsConfig{})
		var clients []topicClient
		for _, kind := range slices.Repeat(topicKinds, 3) {
			clients = append(clients, s.subscribe(kind, "news"))
		}
		bystander := s.subscribe("TCP", "other")
		var wg sync.WaitGroup
		for p := range publishers {
			wg.Go(func() {
				var message []byte // reused, as Publish copies it
				for i := range each {
					message = fmt.Appendf(message[:0], "%d %d", p, i)
					n, _ := s.topics.SubscribersBlocking(s.Context(), "news") // it cannot fail within one process
					if err := s.topics.Publish("news", message); n != len(clients) || err != nil {
						r.Errorf("Publish returned %d, %v", n, err)
					}
				}
			})
		}
		wg.Wait()
		counts := map[string]int{}
		for range publishers * each {
			message := clients[0].next()
			publisher, i, _ := strings.Cut(message, " ")
			if counts[publisher]++; i != strconv.Itoa(counts[publisher]-1) {
				r.Fatalf("%q is out of order", message)
			}
			for _, c := range clients[1:] {
				c.want(message)
			}
		}
		s.publish("other", "only this", 1)
		bystander.want("only this")
	})
}

func TestTopicCountsSubscribersAndKeepsNothingOnceTheyLeave(t *testing.T) {
	topicEachKind(t, server.TopicsConfig{}, func(s *topicSite, kind string) {
		s.publish("device", "nobody is there yet", 0)
		clients := []topicClient{s.subscribe(kind, "device"), s.subscribe(kind, "device")}
		for i, c := range clients {
			s.publish("device", "", len(clients)-i)
			c.want("")
			c.Close()
			_ = rig.Receive(s, s.ended) // the reason differs by kind
			s.onEachLoop(func() {})     // an event stream leaves after its handler's last line
		}
		if s.publish("device", "nobody is left", 0); s.topics.Footprint() > 0 {
			s.Error("something was kept")
		}
	})
}

func (s *topicSite) onEachLoop(fn func()) {
	for _, w := range s.srv.Workers() {
		done := make(chan struct{})
		s.Must(w.Loop().Post(func() { defer close(done); fn() }))
		rig.Receive(s, done)
	}
}

func TestTopicMessageReachesOnlyThoseSubscribedFromPublishingToDelivery(t *testing.T) {
	rig.Each(t, func(r *rig.Rig) {
		s := topicStart(r, 1, server.TopicsConfig{})
		early := s.subscribe("TCP", "news")
		late := s.subscribe("TCP", "news=first news news news=second")
		leaver := s.subscribe("TCP", "other news news=third -news -unknown other=last")
		early.want("first", "second", "third")
		leaver.want("last")
		s.publish("news", "fourth", 2)
		late.want("second", "third", "fourth")
	})
}

func TestTopicSubscriptionsAreBoundedAndEndWithWriting(t *testing.T) {
	rig.Each(t, func(r *rig.Rig) {
		s := topicStart(r, 1, server.TopicsConfig{MaxSubscriptions: 2})
		s.subscribe("TCP", "a b b -a c")
		s.connect("TCP", "a b c").Close()
		s.wantEnded(server.ErrTooManyTopics)

		refusals := make(chan error, 1)
		tcpServe(r, server.Config{}, tcpHandler{Frame: tcpEcho, Open: func(c *tcpConn) error {
			err := c.Subscribe(s.topics, "a")
			c.CloseWrite()
			refusals <- c.Subscribe(s.topics, "a")
			return err
		}}).dial()
		if err := rig.Receive(r, refusals); !errors.Is(err, reactor.ErrClosed) {
			r.Errorf("a half-closed connection's Subscribe returned %v", err)
		}
		s.publish("a", "", 0)
	})
}

func TestTopicAbortsASlowSubscriberAndServesTheOthers(t *testing.T) {
	topicEachKind(t, server.TopicsConfig{MaxBacklog: 128 << 10}, func(s *topicSite, kind string) {
		const size, most = 64 << 10, 1000
		slow, fast := s.subscribe(kind, "news"), s.subscribe("TCP", "news")
		for i := 0; len(s.ended) == 0 && i < most; i++ {
			err := s.topics.Publish("news", []byte(topicNumbered(i, size)))
			s.Must(err)
			fast.want(topicNumbered(i, size))
		}
		s.wantEnded(server.ErrSlowSubscriber)
		s.publish("news", "last", 1)
		fast.want("last")
		for i := 0; ; i++ {
			if message, err := slow.read(); err != nil {
				return
			} else if message != topicNumbered(i, size) {
				s.Fatalf("message %d is %.20q", i, message)
			}
		}
	})
}

func TestTopicWithSkipSlowDropsWholeMessagesUntilTheSubscriberCatchesUp(t *testing.T) {
	for _, kind := range topicKinds {
		t.Run(kind, func(t *testing.T) {
			tcpVirtual(t, func(r *rig.Rig) {
				const size, messages = 16 << 10, 100
				s := topicStart(r, 1, server.TopicsConfig{MaxBacklog: 64 << 10, SkipSlow: true})
				slow, fast := s.subscribe(kind, "news"), s.subscribe("TCP", "news")
				for i := range messages {
					s.publish("news", topicNumbered(i, size), 2)
					fast.want(topicNumbered(i, size))
				}
				time.AfterFunc(time.Second, func() { _ = s.topics.Publish("news", []byte("caught up")) }) // a failure shows below
				got, last := 0, -1
				for message := slow.next(); message != "caught up"; message = slow.next() {
					i, err := strconv.Atoi(strings.TrimSpace(message))
					if err != nil || i <= last || len(message) != size {
						r.Fatalf("after message %d came %d bytes, %.20q", last, len(message), message)
					}
					got, last = got+1, i
				}
				if got == 0 || got == messages {
					r.Errorf("it got %d of %d messages", got, messages)
				}
			})
		})
	}
}

func TestTopicRefusesAMessageForAllWhileOneWorkerIsBehind(t *testing.T) {
	rig.Each(t, func(r *rig.Rig) {
		s := topicStart(r, 2, server.TopicsConfig{MaxQueued: 1000})
		clients := []topicClient{s.subscribe("TCP", "news"), s.subscribe("TCP", "news")}
		results := make(chan error, 2)
		large := topicNumbered(0, 1000)
		r.Must(s.srv.Workers()[0].Loop().Post(func() { // which cannot deliver meanwhile
			for _, message := range []string{large, "refused"} {
				err := s.topics.Publish("news", []byte(message))
				results <- err
			}
		}))
		r.Must(rig.Receive(r, results))
		if err := rig.Receive(r, results); !errors.Is(err, scheduler.ErrQueueFull) {
			r.Fatalf("Publish returned %v", err)
		}
		for _, c := range clients {
			c.want(large)
		}
		s.publish("news", "room again", 2)
		for _, c := range clients {
			c.want("room again")
		}
	})
}

// The virtual clock makes the subscriber fast however busy the machine is.
func TestTopicBurstFarPastTheBacklogLimitSparesAFastSubscriber(t *testing.T) {
	for _, kind := range topicKinds {
		t.Run(kind, func(t *testing.T) {
			tcpVirtual(t, func(r *rig.Rig) {
				const size, messages = 4 << 10, 500
				s := topicStart(r, 1, server.TopicsConfig{MaxBacklog: 256 << 10})
				c := s.subscribe(kind, "news")
				s.onEachLoop(func() {
					for i := range messages {
						_ = s.topics.Publish("news", []byte(topicNumbered(i, size))) // a failure shows below
					}
				})
				for i := range messages {
					c.want(topicNumbered(i, size))
				}
			})
		})
	}
}

func TestTopicWithALargeAudienceReachesEveryoneInOrder(t *testing.T) {
	tcpVirtual(t, func(r *rig.Rig) {
		s := topicStart(r, 1, server.TopicsConfig{})
		clients := make([]topicClient, 600) // more than one turn serves
		for i := range clients {
			clients[i] = s.subscribe("TCP", "news")
		}
		s.publish("news", "first", len(clients))
		s.publish("news", "second", len(clients))
		for _, c := range clients {
			c.want("first", "second")
		}
	})
}

func TestTopicEventNeverLandsInsideOneThatIsBeingSent(t *testing.T) {
	for _, kind := range []string{"events", "events on HTTP2"} {
		t.Run(kind, func(t *testing.T) {
			tcpVirtual(t, func(r *rig.Rig) {
				s := topicStart(r, 1, server.TopicsConfig{})
				c := s.connect(kind, "long")
				s.publish("long", "first", 1)
				s.publish("long", "two\nlines", 1)
				time.Sleep(time.Second) // virtual: they are delivered while Send awaits
				c.want(topicLongGreeting(), "first", "two", "lines")
			})
		})
	}
}

func TestTopicMessageThatOneFramingCannotCarryStillReachesOthers(t *testing.T) {
	rig.Each(t, func(r *rig.Rig) {
		s := topicStart(r, 1, server.TopicsConfig{})
		lines, socket := s.subscribe("TCP", "news"), s.subscribe("WebSocket", "news")
		messages := []string{"two\nlines", "panic", "plain"}
		for _, message := range messages {
			s.publish("news", message, 2)
		}
		socket.want(messages...)
		lines.want("plain")
		r.AwaitLog("framing refused a message")
		r.AwaitLog("a broken framing")
	})
}

func TestTopicSettingsAreChecked(t *testing.T) {
	_, err := server.NewTopics(server.TopicsConfig{
		MaxBacklog: -1, MaxQueued: -1, MaxSubscriptions: -1, MaxCatchUp: -1, BrokerTimeout: -1, History: server.History{Age: -1},
	})
	for _, name := range []string{"MaxBacklog", "MaxQueued", "MaxSubscriptions", "MaxCatchUp", "BrokerTimeout", "History.Age"} {
		if err == nil || !strings.Contains(err.Error(), name) {
			t.Errorf("%s is not named in %v", name, err)
		}
	}
}
