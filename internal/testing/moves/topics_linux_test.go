package moves

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/rota/rota/internal/ipc/controlsock"
)

func TestSubscribersGetEachMessageOnceAndInOrderWhileTheyAndThePublisherMove(t *testing.T) {
	eachDriver(t, Settings{Workers: 2}, func(s *site) {
		subscribers, publisher := s.connectEach(append(stateful, stateful...)), s.connect(secureTCP)
		var running sync.WaitGroup
		for i, c := range subscribers {
			c.ask("subscribe even")
			c.ask("subscribe odd")
			if i%2 == 0 {
				c.ask("fault restore awaits")
			}
		}
		for _, c := range subscribers {
			running.Go(func() {
				for n := 0; ; n++ {
					text, err := c.receive()
					if last := fmt.Sprint(n, " last"); text == last {
						return
					} else if text != fmt.Sprint(n) {
						s.Errorf("%v: got %q and %v as message %d", c.kind, text, err, n)
						return
					}
				}
			})
		}
		var done atomic.Bool
		running.Go(func() {
			for n := 0; !s.Failed(); {
				var volley []byte
				for ; len(volley) < 500; n++ {
					volley = append(volley, publisher.frame(fmt.Sprint("publish ", []string{"even ", "odd "}[n%2], n))...)
				}
				last := done.Load()
				if last {
					volley = append(volley, publisher.frame(fmt.Sprint("publish odd ", n, " last"))...)
				}
				// The reply to a count, which queues behind the messages, paces the publisher.
				_, _ = publisher.Write(append(volley, publisher.frame("count odd")...)) // the read fails too
				if _, err := publisher.receive(); err != nil {
					s.Error(err)
				}
				if last {
					return
				}
			}
		})
		for _, workers := range []int{2, 3, 1, 2} {
			s.reload()
			s.beginReload() // which the scaling overlaps
			s.ask(controlsock.Request{Command: controlsock.Scale, Workers: workers})
		}
		s.awaitExits()
		done.Store(true)
		running.Wait()
		s.wantNoComplaint()
	})
}

func TestSubscriptionToQuietTopicsOutlastsReloads(t *testing.T) {
	t.Parallel()
	s := start(t, Settings{})
	c := s.connect(plainWS)
	c.ask("subscribe news")
	for _, message := range []string{"one", "two"} {
		c.write(c.frame("publish news " + message))
		equal(s, "the message", c.next(), message)
		s.reload()
		s.reload() // from a worker that has seen no message
	}
	equal(s, "the subscribers", c.ask("count news").text, "1 <nil>")
}

func TestTopicsMadeInOnStartKnowWhatWasPublishedBefore(t *testing.T) {
	t.Parallel()
	s := start(t, Settings{})
	s.connect(plainTCP).ask("store news one")
	s.LateTopics = true
	s.reload()
	c := s.connect(plainWS)
	c.ask("subscribe news") // in a worker that has seen no message
	s.LateTopics = false
	s.reload()
	c.write(c.frame("publish news two"))
	equal(s, "the message", c.next(), "two")
}

func TestSubscriberWhoseTopicsAreGoneIsClosed(t *testing.T) {
	t.Parallel()
	s := start(t, Settings{TopicsName: "before"})
	c := s.connect(plainWS)
	c.ask("subscribe news")
	c.ask("fault none")
	s.TopicsName = "after"
	s.reload()
	c.wantGracefulEnd(1001)
	s.primary.AwaitLog(`could not be restored.*no Topics with the Name .*before`)
	s.primary.AwaitLog(`closed \S+ in release 2`)
}

// heldSubscriber returns a subscriber that has left its old worker and has yet to reach the new, and a client of the new.
func heldSubscriber(t *testing.T, maxQueued int) (s *site, subscriber, other *client) {
	t.Parallel()
	s = start(t, Settings{PauseAt: "old sending", MaxQueued: maxQueued})
	subscriber = s.connect(secureWS)
	subscriber.ask("subscribe news")
	s.beginReload()
	s.primary.AwaitLog("pausing")
	return s, subscriber, s.connect(plainTCP)
}

func TestMessagesPublishedWhileASubscriberIsOnItsWayReachIt(t *testing.T) {
	s, subscriber, publisher := heldSubscriber(t, 0)
	for _, message := range []string{"news one", "other topic", "news two"} {
		publisher.write(publisher.frame("publish " + message))
	}
	publisher.ask("count news")
	s.resume()
	equal(s, "the messages", subscriber.next()+subscriber.next(), "onetwo")
	subscriber.wantAlive()
}

func TestMessagesReachASubscriberWhoseNewWorkerStartedAfterThem(t *testing.T) {
	s, subscriber, publisher := heldSubscriber(t, 0)
	publisher.ask("store news one")
	publisher.ask("store news two")
	publisher.Close()
	s.PauseAt = ""
	s.beginReload()
	s.resume()
	equal(s, "the messages", subscriber.next()+subscriber.next(), "onetwo")
	subscriber.wantAlive()
}

func TestSubscriberThatWouldHaveAGapIsClosed(t *testing.T) {
	s, subscriber, publisher := heldSubscriber(t, 4<<10)
	publisher.ask("subscribe news")
	for range 3 {
		publisher.write(publisher.frame("publish news " + strings.Repeat("x", 1500)))
		publisher.next()
	}
	s.resume()
	subscriber.wantGracefulEnd(1001)
	s.primary.AwaitLog(`could not be restored.*more than MaxQueued`)
}
