package server_test

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/server"
)

// resumer is a client of any kind that keeps its place. It reads "start", "gap", or a message's data.
type resumer struct {
	topicClient
	kind, topic string
	last        string // its position, or its last event's id
	name        string // of its last event
}

func (s *topicSite) resume(kind, topic, after string) *resumer {
	r := &resumer{kind: kind, topic: topic, last: after}
	r.connect(s)
	return r
}

func (r *resumer) connect(s *topicSite) {
	if strings.HasPrefix(r.kind, "events") {
		path, id := "/several/"+r.topic, r.last
		if id == server.FromOldest {
			path, id = path+"@"+id, ""
		}
		body := s.getEvents(path, id, r.kind != "events")
		r.topicClient = topicClient{body, s, r.events(body)}
		return
	}
	frames := s.connect(r.kind, r.topic+"@"+r.last)
	r.topicClient = topicClient{frames, s, func() (string, error) {
		frame, err := frames.read()
		if frame == "ready" {
			frame, err = frames.read()
		}
		if err != nil {
			return "", err
		}
		fields := strings.SplitN(frame, " ", 4)
		r.last = fields[1]
		if fields[0] == "message" {
			return fields[3], nil
		}
		return fields[0], nil
	}}
}

func (r *resumer) events(body io.Reader) func() (string, error) {
	in := bufio.NewReader(body)
	return func() (string, error) {
		event := map[string]string{}
		for {
			line, err := in.ReadString('\n')
			if err != nil {
				return "", err
			}
			if field, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), ": "); field != "" && field != ":" {
				event[field] = value
			} else if len(event) > 0 {
				break
			}
		}
		r.last, r.name = event["id"], event["event"]
		data, isMessage := event["data"]
		switch {
		case r.name == "gap":
			return "gap", nil
		case isMessage:
			return data, nil
		default:
			return "start", nil
		}
	}
}

func (r *resumer) reconnect(to *topicSite) {
	r.Close()
	r.connect(to)
}

// store publishes each message, and waits until it has a position.
func (s *topicSite) store(topic string, messages ...string) (last server.Position) {
	s.Helper()
	for _, message := range messages {
		var err error
		last, err = s.topics.PublishBlocking(s.Context(), topic, []byte(message))
		s.Must(err)
	}
	return last
}

// eachHistory runs test on the simulator for each kind of subscriber, with the built-in history and with a broker.
func eachHistory(t *testing.T, cfg server.TopicsConfig, test func(s *topicSite, kind string)) {
	for _, kind := range topicKinds {
		for _, history := range []string{"built in", "broker"} {
			t.Run(kind+"/"+history, func(t *testing.T) {
				tcpVirtual(t, func(r *rig.Rig) {
					cfg := cfg
					if history == "broker" {
						cfg.Broker = newMemoryBroker()
					}
					test(topicStart(r, 2, cfg), kind)
				})
			})
		}
	}
}

func keeping(messages int) server.TopicsConfig {
	return server.TopicsConfig{History: server.History{Messages: messages}}
}

func TestTopicSubscriberThatReconnectsGetsWhatItMissed(t *testing.T) {
	eachHistory(t, keeping(3), func(s *topicSite, kind string) {
		s.store("news", "before it came")
		c := s.resume(kind, "news", "")
		c.want("start")
		c.Close() // before it has had a message
		s.store("news", "one", "")
		s.store("other", "a", "b", "c", "d")
		c.connect(s)
		c.want("one", "")
		large := topicNumbered(3, 100<<10)
		s.store("news", large)
		c.want(large)
		c.reconnect(s) // with nothing missed
		s.store("news", "four")
		c.want("four")
		s.resume(kind, "news", server.FromOldest).want("start", "", large, "four")
	})
}

func TestTopicSubscriberIsToldOfAGapOnce(t *testing.T) {
	eachHistory(t, keeping(2), func(s *topicSite, kind string) {
		c := s.resume(kind, "news", "")
		c.want("start")
		c.Close()
		s.store("news", "lost", "two", "three")
		c.connect(s)
		c.want("gap")
		c.reconnect(s)
		c.want("two", "three")

		key := c.last[:strings.Index(c.last, ".")+1]
		latest := s.store("news", "four")
		future := server.Position{Epoch: latest.Epoch, Number: latest.Number + 1}
		beforeRestart := s.resume(kind, "news", key+server.Position{Epoch: latest.Epoch + 1, Number: latest.Number}.String())
		beforeRestart.want("gap", "three", "four")
		clients := []*resumer{beforeRestart}
		for _, after := range []string{key + future.String(), key + "garbage", "7", "-", "z.1-1", "1-99999999999999999999"} {
			clients = append(clients, s.resume(kind, "news", after))
			clients[len(clients)-1].want("gap")
		}
		s.store("news", "five")
		for _, c := range clients {
			c.want("five")
		}
	})
}

func TestTopicHistoryIsBoundedInBytesAndAge(t *testing.T) {
	for name, history := range map[string]server.History{"Bytes": {Bytes: 1500}, "TotalBytes": {TotalBytes: 2000}, "Age": {Age: 3 * time.Second}} {
		t.Run(name, func(t *testing.T) {
			tcpVirtual(t, func(r *rig.Rig) {
				s := topicStart(r, 1, server.TopicsConfig{History: history})
				before := s.store("news", "")
				var seen server.Position
				for i := range 2 {
					seen = s.store("news", topicNumbered(i, 1000))
					time.Sleep(2 * time.Second) // virtual
				}
				s.resume("TCP", "news", before.String()).want("gap", topicNumbered(1, 1000))
				time.Sleep(time.Hour)
				c := s.resume("TCP", "news", seen.String()) // an empty history is no gap to one who has had it all
				s.store("news", "next")
				c.want("next")
			})
		})
	}
}

func TestTopicEventStreamResumesEachOfItsTopicsAndNamesTheirEvents(t *testing.T) {
	eachHistory(t, keeping(2), func(s *topicSite, kind string) {
		if !strings.HasPrefix(kind, "events") {
			return
		}
		c := s.resume(kind, "a,b", "")
		c.want("start", "start")
		c.Close()
		s.store("a", "a1")
		s.store("b", "lost", "b2", "b3")
		c.topic = "a" // as if it broke off before its second subscription
		c.connect(s)
		c.want("a1")
		c.topic = "a,b"
		c.reconnect(s)
		c.want("gap", "b2", "b3")
		names := c.name
		s.store("a", "a2")
		if c.want("a2"); names+c.name != "ba" {
			s.Errorf("the events were named %s and %s", names, c.name)
		}
	})
}

func TestTopicEventStreamThatBreaksBeforeItReachesATopicStillStartsItAtTheOldest(t *testing.T) {
	eachHistory(t, keeping(2), func(s *topicSite, kind string) {
		if !strings.HasPrefix(kind, "events") {
			return
		}
		s.store("a", "a1", "a2")
		s.store("b", "b1", "b2")
		c := s.resume(kind, "a@oldest,b@oldest", "")
		c.want("start", "a1")
		c.topic = "a" // as if it broke off again, before its second subscription
		c.reconnect(s)
		c.want("a2")
		c.topic = "a@oldest,b@oldest"
		c.reconnect(s)
		c.want("start", "b1", "b2")
	})
}

func TestTopicEventStreamWithAForeignIDIsToldOfAGapInEachTopic(t *testing.T) {
	eachHistory(t, keeping(2), func(s *topicSite, kind string) {
		if strings.HasPrefix(kind, "events") {
			s.resume(kind, "a,b", "42").want("gap", "gap")
		}
	})
}

func TestTopicLongNamesCountAgainstTheQueue(t *testing.T) {
	tcpVirtual(t, func(r *rig.Rig) {
		s, name := topicStart(r, 1, server.TopicsConfig{MaxQueued: 4 << 10}), strings.Repeat("n", 1<<10)
		s.subscribe("TCP", name)
		accepted := make(chan int)
		r.Must(s.srv.Workers()[0].Loop().Post(func() { // which so delivers none meanwhile
			n := 0
			for s.topics.Publish(name, nil) == nil {
				n++
			}
			accepted <- n
		}))
		if n := rig.Receive(r, accepted); n != 4 {
			r.Errorf("%d messages were accepted", n)
		}
	})
}

func TestTopicResumeNeedsAHistory(t *testing.T) {
	tcpVirtual(t, func(r *rig.Rig) {
		s := topicStart(r, 1, server.TopicsConfig{})
		s.connect("TCP", "news@")
		if err := rig.Receive(r, s.ended); err == nil || !strings.Contains(err.Error(), "needs a History") {
			r.Errorf("got %v", err)
		}
	})
}

func TestTopicEncodeRunsOnceForAllSubscribers(t *testing.T) {
	tcpVirtual(t, func(r *rig.Rig) {
		cfg, calls := keeping(1), 0
		cfg.Encode = func(d server.Delivery) []byte {
			calls++
			return fmt.Appendf(nil, "%d %v %s %s", calls, d.Kind, d.Topic, d.Data)
		}
		s := topicStart(r, 1, cfg)
		a := s.subscribe("WebSocket", "news@")
		a.want("1 start news ")
		b := s.subscribe("WebSocket", "news@")
		b.want("2 start news ")
		plain := s.subscribe("WebSocket", "news")
		s.store("news", "hello")
		a.want("3 message news hello")
		b.want("3 message news hello")
		plain.want("hello")
	})
}

func TestTopicClientsThatReconnectAtRandomMissAndRepeatNothing(t *testing.T) {
	for _, instances := range []int{1, 2} {
		t.Run(fmt.Sprint(instances, " instances"), func(t *testing.T) {
			rig.Each(t, func(r *rig.Rig) {
				const messages, size = 200, 600
				cfg, broker := keeping(messages), newMemoryBroker()
				if instances > 1 {
					cfg.Broker = broker
				}
				var sites []*topicSite
				for range instances {
					sites = append(sites, topicStart(r, 2, cfg))
				}
				var wg sync.WaitGroup
				for i := range 2 * len(topicKinds) {
					c, random := sites[0].resume(topicKinds[i/2], "news", ""), rand.New(rand.NewPCG(uint64(i), 0))
					c.want("start")
					wg.Go(func() {
						for n := range messages {
							if c.want(topicNumbered(n, size)); random.IntN(25) == 0 {
								c.reconnect(sites[random.IntN(instances)])
							}
						}
					})
				}
				for n := range messages {
					if n%25 == 0 {
						broker.change(func() { broker.deaf = n%100 == 25 })
						time.Sleep(time.Millisecond) // so that some clients are ahead, and some behind
					}
					sites[n%instances].store("news", topicNumbered(n, size))
				}
				wg.Wait()
			})
		})
	}
}

func TestTopicBurstReachesSubscribersThatReadSlowly(t *testing.T) {
	for _, kind := range topicKinds {
		t.Run(kind, func(t *testing.T) {
			tcpVirtual(t, func(r *rig.Rig) {
				const messages, size = 2000, 1000
				s := topicStart(r, 1, server.TopicsConfig{})
				var wg sync.WaitGroup
				for range 3 {
					c := s.subscribe(kind, "news")
					wg.Go(func() {
						for i := range messages {
							if c.want(topicNumbered(i, size)); i%50 == 0 {
								time.Sleep(50 * time.Millisecond) // virtual: 1 MB a second
							}
						}
					})
				}
				for i := range messages {
					r.Must(s.topics.Publish("news", []byte(topicNumbered(i, size))))
				}
				wg.Wait()
			})
		})
	}
}

func TestTopicsOfASubscriberThatIsBehindStayInOneOrder(t *testing.T) {
	tcpVirtual(t, func(r *rig.Rig) {
		const messages, size = 1000, 1000
		s := topicStart(r, 1, server.TopicsConfig{MaxCatchUp: 200 << 10}) // so that most are sent as they are dropped
		c := s.subscribe("TCP", "0 1 2")
		for i := range messages {
			s.store(strconv.Itoa(i*i%7%3), topicNumbered(i, size))
		}
		time.Sleep(time.Second) // virtual
		for i := range messages {
			c.want(topicNumbered(i, size))
		}
	})
}

func TestTopicHistoryOutlastsAResumingSubscriberThatIsSlowerThanTheCatchUp(t *testing.T) {
	cfg := keeping(1000)
	cfg.MaxBacklog, cfg.MaxCatchUp = 16<<10, 32<<10
	eachHistory(t, cfg, func(s *topicSite, kind string) {
		const messages, size = 300, 8 << 10
		var c *resumer
		for i := range messages {
			if i == messages/2 {
				c = s.resume(kind, "news", server.FromOldest)
				c.want("start")
			}
			s.store("news", topicNumbered(i, size))
		}
		time.Sleep(time.Second) // virtual
		for i := range messages {
			c.want(topicNumbered(i, size))
		}
	})
}

func TestTopicWithSkipSlowTellsASubscriberThatResumesOfEachGap(t *testing.T) {
	cfg := keeping(1)
	cfg.MaxBacklog, cfg.SkipSlow = 64<<10, true
	eachHistory(t, cfg, func(s *topicSite, kind string) {
		const messages, size = 100, 16 << 10
		c := s.resume(kind, "news", "")
		c.want("start")
		for i := range messages {
			s.store("news", topicNumbered(i, size))
		}
		time.Sleep(time.Second) // virtual
		gaps := 0
		for next := 0; next < messages; next++ {
			message := c.next()
			if message == "gap" {
				gaps++
				next, _ = strconv.Atoi(strings.TrimSpace(c.next()))
			} else if message != topicNumbered(next, size) {
				s.Fatalf("%.10q came unannounced in place of message %d", message, next)
			}
		}
		if gaps == 0 {
			s.Error("nothing was skipped")
		}
	})
}

func TestTopicLargeMessagePushesOutManySmallOnesOverSeveralTurns(t *testing.T) {
	const small, large = 10_000, 1 << 20
	tcpVirtual(t, func(r *rig.Rig) {
		s := topicStart(r, 1, server.TopicsConfig{MaxBacklog: 4 << 10, MaxCatchUp: large, SkipSlow: true})
		s.subscribe("TCP", "news")    // and reads no more
		earlier := s.topics.Skipped() // other tests share the count
		for s.topics.Skipped() == earlier {
			for range small / 10 {
				r.Must(s.topics.Publish("news", []byte(topicNumbered(0, 32))))
			}
			time.Sleep(time.Second) // virtual
		}
		loop, before := s.srv.Workers()[0].Loop(), s.topics.Skipped()
		var mostInATurn atomic.Int64
		r.Must(loop.Post(func() {
			last := before
			loop.OnCheck(func() {
				now := s.topics.Skipped()
				mostInATurn.Store(max(mostInATurn.Load(), now-last))
				last = now
			})
		}))
		r.Must(s.topics.Publish("news", bytes.Repeat([]byte("x"), large-1024)))
		time.Sleep(time.Second)
		if all := s.topics.Skipped() - before; all < small || mostInATurn.Load() > all/10 {
			r.Errorf("%d messages were pushed out, %d of them in one turn", all, mostInATurn.Load())
		}
	})
}
