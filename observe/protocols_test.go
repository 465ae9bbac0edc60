package observe_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/rota/rota/internal/wire/http2"
	"github.com/rota/rota/server"
)

func TestHTTP2StreamsResetsAndFloodsAreCounted(t *testing.T) {
	onOneDriver(t, func(s *site) {
		s.cfg.HTTP2.MaxControlFrames = 10
		s.mux.Handle("/events", func(w *server.Response, _ *server.Request) error {
			stream, err := w.Events()
			if err != nil {
				return err
			}
			return stream.Wait()
		})
		s.start()
		client := s.http2Client()
		_, _, err := download(client, s.url("/hello/you"))
		s.Must(err)
		reply, err := client.Get(s.url("/events"))
		s.Must(err)
		reply.Body.Close() // which resets its stream
		s.await(`rota_http2_resets_total{reason="client"}`, 1).want(s, map[string]float64{
			"rota_http2_connections": 1, "rota_http2_streams_total": 2, "rota_http2_resets_total": 1, "rota_http2_goaways_total": 0,
		})

		pings := http2.AppendSettings([]byte(http2.Preface))
		for range 50 {
			pings = http2.AppendPing(pings, [8]byte{}, false)
		}
		flooder := s.dial(string(pings))
		s.await(`rota_http2_goaways_total{reason="control_flood"}`, 1)
		flooder.Close()
		s.await("rota_http2_connections", 1).want(s, map[string]float64{"rota_http2_connections_total": 2, "rota_http2_goaways_total": 1})
	})
}

// startWithTopics adds the route /subscribe. of returns the selector of one of the topics' metrics.
func (s *site) startWithTopics(cfg server.TopicsConfig) (topics *server.Topics, of func(metric string) string) {
	cfg.Name = freshName()
	topics, err := server.NewTopics(cfg)
	s.Must(err)
	s.mux.Handle("/subscribe", func(w *server.Response, _ *server.Request) error {
		stream, err := w.Events()
		if err != nil {
			return err
		}
		if err := stream.Subscribe(topics, "news"); err != nil {
			return err
		}
		return stream.Wait()
	})
	s.start()
	return topics, func(metric string) string { return fmt.Sprintf("rota_topic_%s{topics=%q}", metric, cfg.Name) }
}

func TestGapsAndSlowSubscribersAreCounted(t *testing.T) {
	onOneDriver(t, func(s *site) {
		topics, of := s.startWithTopics(server.TopicsConfig{MaxBacklog: 16 << 10, History: server.History{Messages: 1}})
		s.dial("GET /subscribe HTTP/1.1\r\nHost: test\r\nLast-Event-ID: nonsense\r\n\r\n") // and never reads
		s.await(of("gaps_total"), 1).want(s, map[string]float64{of("subscriptions"): 1})
		published, message := 0.0, bytes.Repeat([]byte("x"), 256<<10)
		s.Eventually("the subscriber is aborted", func() bool {
			if topics.Publish("news", message) == nil {
				published++
			}
			return s.scrape().sum(of("subscriptions")) == 0
		})
		s.scrape().want(s, map[string]float64{of("aborted_subscribers_total"): 1, of("published_total"): published, of("lost_total"): 0})
	})
}

// deadBroker fails every call that a publisher makes.
type deadBroker struct{ server.Broker }

var errDead = errors.New("the broker is dead")

func (deadBroker) Append(context.Context, []server.BrokerMessage, server.History) error {
	return errDead
}

func (deadBroker) Read(context.Context, string, server.Position, int, server.History) (server.BrokerPage, error) {
	return server.BrokerPage{}, errDead
}

func TestABrokersOutageIsCounted(t *testing.T) {
	onOneDriver(t, func(s *site) {
		topics, of := s.startWithTopics(server.TopicsConfig{Broker: deadBroker{}})
		for range 3 { // the first is lost, and the others are refused
			if _, err := topics.PublishBlocking(s.Context(), "news", nil); !errors.Is(err, errDead) {
				s.Fatalf("got %v", err)
			}
		}
		s.awaitAtLeast(of("broker_failures_total"), 1).want(s, map[string]float64{of("published_total"): 1, of("lost_total"): 1, of("refusals_total"): 2})
	})
}
