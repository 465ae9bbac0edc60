//go:build unix

package redis

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/rota/rota/internal/testing/property"
	"github.com/rota/rota/internal/testing/redistest"
	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/server"
)

var roomy = server.History{Messages: 10_000, Bytes: 8 << 20, Age: time.Hour, TotalBytes: 64 << 20}

// add appends the texts in one batch, and returns the position of the last.
func (s *site) add(b server.Broker, keep server.History, topic string, texts ...string) server.Position {
	s.Helper()
	var batch []server.BrokerMessage
	for _, text := range texts {
		batch = append(batch, server.BrokerMessage{Topic: topic, Data: []byte(text)})
	}
	s.Must(b.Append(s.Context(), batch, keep))
	return batch[len(batch)-1].Position
}

func (s *site) read(b server.Broker, keep server.History, topic string, after server.Position) (page server.BrokerPage, texts []string) {
	page = must(b.Read(s.Context(), topic, after, 1<<20, keep))
	for _, m := range page.Messages {
		texts = append(texts, string(m.Data))
	}
	return page, texts
}

// watched is what a watch has been told.
type watched struct {
	messages chan server.BrokerMessage
	resyncs  chan bool
	stop     func()
}

// watch returns once the watch is in force.
func (s *site) watch(b server.Broker, topic string) watched {
	w := watched{messages: make(chan server.BrokerMessage, 100), resyncs: make(chan bool, 100)}
	w.stop = b.Watch(topic, func(m server.BrokerMessage) { w.messages <- m }, func() { w.resyncs <- true })
	rig.Receive(s, w.resyncs)
	return w
}

func TestHistoryAgreesWithAModel(t *testing.T) {
	s := newSite(t)
	brokers := []server.Broker{s.connect(Config{}).Topics(), s.connect(Config{}).Topics()}
	property.Check(t, func(t *rapid.T) {
		s.Must(s.admin.FlushAll(s.Context()).Err())
		keep := roomy
		keep.Messages, keep.Bytes = rapid.IntRange(1, 8).Draw(t, "messages"), rapid.IntRange(1, 30).Draw(t, "bytes")
		all := map[string][]string{}
		for i := range 8 {
			topic := rapid.SampledFrom([]string{"", "a", "a b\r\n\x00\xff*"}).Draw(t, "topic")
			texts := rapid.SliceOfN(rapid.StringN(0, 12, 12), 1, 4).Draw(t, "texts")
			latest := s.add(brokers[i%2], keep, topic, texts...)
			all[topic] = append(all[topic], texts...)
			kept := all[topic]
			for len(kept) > keep.Messages || len(strings.Join(kept, "")) > keep.Bytes {
				kept = kept[1:]
			}
			dropped, after := len(all[topic])-len(kept), rapid.IntRange(0, len(all[topic])).Draw(t, "after")
			page, got := s.read(brokers[1-i%2], keep, topic, server.Position{Epoch: latest.Epoch, Number: uint64(after)})
			if page.Latest != latest || int(latest.Number) != len(all[topic]) || int(page.Dropped) != dropped || !slices.Equal(got, all[topic][max(after, dropped):]) {
				t.Fatalf("after %d of %q: %+v", after, all[topic], page)
			}
			if len(got) > 0 && page.Messages[len(got)-1].Position != latest {
				t.Fatalf("the positions are wrong: %+v", page)
			}
		}
	})
}

func TestPagesAndForeignPositions(t *testing.T) {
	s := newSite(t)
	b := s.connect(Config{}).Topics()
	empty, _ := s.read(b, roomy, "t", server.Position{})
	latest := s.add(b, roomy, "t", "one", "two", "three")
	if empty.Latest != (server.Position{Epoch: latest.Epoch}) {
		t.Errorf("a new topic was at %v, and went on to %v", empty.Latest, latest)
	}
	for maxBytes, want := range map[int]int{0: 0, 1: 1, 4: 2, 100: 3} {
		if page := must(b.Read(t.Context(), "t", server.Position{Epoch: 1<<64 - 1, Number: 2}, maxBytes, roomy)); len(page.Messages) != want {
			t.Errorf("%d bytes gave %+v", maxBytes, page)
		}
	}
	if page, texts := s.read(b, roomy, "t", server.Position{Epoch: latest.Epoch, Number: 1<<63 - 1}); page.Latest != latest || texts != nil {
		t.Errorf("after the end: %+v", page)
	}
}

func TestMessagesAgeAndEveryKeyExpires(t *testing.T) {
	s := newSite(t)
	b, keep := s.connect(Config{}).Topics(), roomy
	keep.Age = 20 * time.Millisecond
	latest := s.add(b, keep, "t", "old")
	s.Eventually("the message's end", func() bool {
		page, texts := s.read(b, keep, "t", server.Position{})
		return texts == nil && page.Dropped == 1 && page.Latest == latest
	})
	s.add(b, keep, "abandoned", "new")
	for _, key := range must(s.admin.Keys(t.Context(), "*").Result()) {
		if life := s.admin.PTTL(t.Context(), key).Val(); life < time.Minute || life > keep.Age+linger {
			t.Errorf("%s lives for %v", key, life)
		}
	}
}

func (s *site) usedMemory() (bytes int) {
	for _, key := range must(s.admin.Keys(s.Context(), "*").Result()) {
		bytes += int(s.admin.MemoryUsage(s.Context(), key, 0).Val())
	}
	return bytes
}

func TestTotalBytesBoundsAllTopicsAndSparesThoseThatAreWatched(t *testing.T) {
	s := newSite(t)
	b, keep := s.connect(Config{}).Topics(), roomy
	keep.TotalBytes = 128 << 10
	s.watch(b, "watched")
	first := s.add(b, keep, "watched", "oldest")
	for i := range 1000 {
		s.add(b, keep, strconv.Itoa(i%7), strings.Repeat("x", 1000))
		s.read(b, keep, fmt.Sprint("flood", i), server.Position{})
	}
	if used := s.usedMemory(); used < keep.TotalBytes/2 || used > keep.TotalBytes*5/4 {
		t.Errorf("the server holds %d bytes", used)
	}
	if page, texts := s.read(b, keep, "watched", server.Position{}); page.Latest != first || texts != nil {
		t.Errorf("the watched topic: %+v", page)
	}
	if _, texts := s.read(b, keep, "3", server.Position{}); len(texts) < 5 {
		t.Errorf("a busy topic keeps %d messages", len(texts))
	}
}

func TestLedgerRecoversFromAnEviction(t *testing.T) {
	s := newSite(t)
	b, keep := s.connect(Config{}).Topics(), roomy
	keep.TotalBytes = 64 << 10
	for _, part := range []string{"sizes", "expiry", "oldest"} {
		s.add(b, keep, "t", "before")
		if s.admin.Del(t.Context(), "rota:ledger:65536:"+part).Val() != 1 {
			t.Fatalf("the ledger has no %s", part)
		}
		s.add(b, keep, "t", slices.Repeat([]string{strings.Repeat("x", 1000)}, 100)...)
		if _, texts := s.read(b, keep, "t", server.Position{}); len(texts) < 50 || len(texts) > 64 {
			t.Errorf("without its %s, %d messages are kept", part, len(texts))
		}
	}
}

func TestRestartFromOlderDataStartsANewEpoch(t *testing.T) {
	s := newSite(t)
	b := s.connect(Config{}).Topics()
	w := s.watch(b, "t")
	s.add(b, roomy, "t", "saved")
	s.Must(s.admin.Save(t.Context()).Err())
	lost := s.add(b, roomy, "t", "lost")
	s.Kill()
	if err := b.Append(t.Context(), []server.BrokerMessage{{Topic: "t"}}, roomy); err == nil || !strings.Contains(err.Error(), s.Socket) {
		t.Errorf("while it is down: %v", err)
	}
	s.Restart()
	rig.Receive(t, w.resyncs)
	next := s.add(b, roomy, "t", "next")
	if _, texts := s.read(b, roomy, "t", lost); next.Epoch == lost.Epoch || !slices.Equal(texts, []string{"next"}) {
		t.Errorf("%v followed %v, with the history %q", next, lost, texts)
	}
	s.Eventually("the watch's next message", func() bool { return rig.Receive(t, w.messages).Position == next })
}

func TestSuspendedServerFailsCallsAndAddsNothingTwice(t *testing.T) {
	s := newSite(t)
	patient := s.connect(Config{}).Topics()
	start := s.add(patient, roomy, "t", "before")
	w := s.watch(s.connect(Config{Timeout: 200 * time.Millisecond}).Topics(), "t")
	s.Process.Signal(syscall.SIGSTOP)
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if patient.Append(ctx, []server.BrokerMessage{{Topic: "t", Data: []byte("during")}}, roomy) == nil {
		t.Error("a suspended server took a message")
	}
	s.Eventually("the watch is interrupted", func() bool { // on a busy machine it may have been so before, and been restored
		logged := s.Logged()
		return strings.Count(logged, "subscriptions are interrupted") > strings.Count(logged, "subscriptions are restored")
	})
	s.Process.Signal(syscall.SIGCONT)
	rig.Receive(t, w.resyncs)
	if _, texts := s.read(patient, roomy, "t", start); len(texts) > 1 {
		t.Errorf("the history is %q", texts)
	}
}

func TestPublishersStayRefusedWhileTheServerIsFull(t *testing.T) {
	s := newSite(t, "--maxmemory", "1")
	broker := &countedReads{Broker: s.connect(Config{}).Topics(), read: make(chan struct{})}
	topics := must(server.NewTopics(server.TopicsConfig{Broker: broker}))
	if _, err := topics.PublishBlocking(t.Context(), "t", nil); !errors.Is(err, server.ErrBrokerUnavailable) {
		t.Fatalf("a full server gave %v", err)
	}
	rig.Receive(t, broker.read)
	rig.Receive(t, broker.read) // so the first probe has failed
	if err := topics.Publish("t", nil); !errors.Is(err, server.ErrBrokerUnavailable) {
		t.Errorf("after a probe, Publish returned %v", err)
	}
}

// countedReads tells whoever is waiting of each read.
type countedReads struct {
	server.Broker
	read chan struct{}
}

func (b *countedReads) Read(ctx context.Context, topic string, after server.Position, maxBytes int, keep server.History) (server.BrokerPage, error) {
	select {
	case b.read <- struct{}{}:
	default:
	}
	return b.Broker.Read(ctx, topic, after, maxBytes, keep)
}

func TestPublishersAreRefusedWhileTheServerIsSuspended(t *testing.T) {
	s := newSite(t)
	topics := must(server.NewTopics(server.TopicsConfig{
		Broker: s.connect(Config{}).Topics(), BrokerTimeout: 500 * time.Millisecond, MaxQueued: 1 << 20, OnLost: func(string, []byte, error) {},
	}))
	s.Process.Signal(syscall.SIGSTOP)
	var err error
	for accepted := 0; err == nil; accepted++ {
		if err = topics.Publish("t", make([]byte, 1024)); accepted > 1024 {
			t.Fatal("the queue has no bound")
		}
	}
	s.Eventually("a clear error", func() bool {
		_, err = topics.PublishBlocking(t.Context(), "t", nil)
		return errors.Is(err, server.ErrBrokerUnavailable) && strings.Contains(err.Error(), s.Socket)
	})
	s.Process.Signal(syscall.SIGCONT)
	s.Eventually("a confirmed message", func() bool {
		_, err = topics.PublishBlocking(t.Context(), "t", nil)
		return err == nil
	})
}

func TestInstanceReceivesOnlyWhatItWatchesOnOneConnection(t *testing.T) {
	s := newSite(t)
	here, there := s.connect(Config{}).Topics(), s.connect(Config{}).Topics()
	var stops []func()
	for i := range 200 {
		stops = append(stops, s.watch(here, strconv.Itoa(i)).stop)
	}
	first, second := s.watch(here, "t*"), s.watch(here, "t*")
	subscribers := func() int { return strings.Count(s.admin.ClientList(t.Context()).Val(), "flags=P") }
	if n := subscribers(); n != 1 {
		t.Errorf("%d connections subscribe", n)
	}
	s.add(there, roomy, "t2", "unwatched")
	s.add(s.connect(Config{Prefix: "other:"}).Topics(), roomy, "t*", "another service's")
	s.add(s.connect(Config{URL: s.URL + "?db=1"}).Topics(), roomy, "t*", "another database's")
	s.Must(s.admin.Publish(t.Context(), "rota:topic:0:t*", "another program's").Err())
	first.stop()
	at := s.add(there, roomy, "t*", "a b\r\n\x00")
	if m := rig.Receive(t, second.messages); m.Topic != "t*" || m.Position != at || string(m.Data) != "a b\r\n\x00" {
		t.Errorf("it received %+v", m)
	}
	if n, other := must(there.Watchers(t.Context(), "t*")), must(there.Watchers(t.Context(), "t2")); n != 1 || other != 0 || len(first.messages) > 0 {
		t.Errorf("there are %d and %d watchers, and a stopped one got %d messages", n, other, len(first.messages))
	}
	second.stop()
	s.Eventually("the topic's end", func() bool { return must(there.Watchers(t.Context(), "t*")) == 0 })
	for _, stop := range stops {
		stop()
	}
	s.Eventually("the last channel's end", func() bool { return subscribers() == 0 })
	s.watch(here, "again")
}

func FuzzPublished(f *testing.F) {
	f.Add("12 3 a b")
	f.Add("0 0 ")
	f.Fuzz(func(t *testing.T, payload string) {
		at, data, ok := parsePublished(payload)
		if !ok {
			return
		}
		if again, same, _ := parsePublished(fmt.Sprintf("%d %d %s", at.Epoch, at.Number, data)); at.Epoch == 0 || again != at || string(same) != string(data) {
			t.Errorf("%q gave %v and %q", payload, at, data)
		}
	})
}

func BenchmarkAppend(b *testing.B) {
	c := must(New(Config{URL: redistest.Start(b).URL}))
	defer c.Close()
	for _, n := range []int{1, 256} {
		b.Run(fmt.Sprintf("%d of 1 KiB", n), func(b *testing.B) {
			batch := slices.Repeat([]server.BrokerMessage{{Topic: "t", Data: make([]byte, 1024)}}, n)
			for b.Loop() {
				if err := c.Topics().Append(b.Context(), batch, roomy); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

func TestPromotionStartsANewEpoch(t *testing.T) {
	s := newSite(t)
	b := s.connect(Config{}).Topics()
	before := s.add(b, roomy, "t", "before")
	silent := must(net.Listen("tcp", "127.0.0.1:0"))
	defer silent.Close()
	s.Must(s.admin.Do(t.Context(), "REPLICAOF", "127.0.0.1", silent.Addr().(*net.TCPAddr).Port).Err())
	if err := b.Append(t.Context(), []server.BrokerMessage{{Topic: "t"}}, roomy); err == nil || !strings.Contains(err.Error(), "READONLY") {
		t.Errorf("on a replica: %v", err)
	}
	s.Must(s.admin.Do(t.Context(), "REPLICAOF", "NO", "ONE").Err())
	if after := s.add(b, roomy, "t", "after"); after.Epoch == before.Epoch || after.Number != 1 {
		t.Errorf("%v followed %v", after, before)
	}
}
