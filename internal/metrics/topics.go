package metrics

import (
	"cmp"
	"sync/atomic"
)

// PublishRefusal is why a message was not accepted for a topic.
type PublishRefusal uint8

// The reasons.
const (
	PublishQueueFull PublishRefusal = iota
	PublishBrokerDown
	PublishTooLarge
	publishRefusals
)

func (r PublishRefusal) String() string {
	return [...]string{"queue_full", "broker_down", "too_large"}[r]
}

// SubscriberAbort is why a subscriber's connection or stream was aborted.
type SubscriberAbort uint8

// The reasons.
const (
	AbortedSlow SubscriberAbort = iota
	AbortedAtGap
	subscriberAborts
)

func (a SubscriberAbort) String() string { return [...]string{"slow", "gap"}[a] }

// TopicsMeter is shared by the Topics of one name. Delivering a message never touches it. It is safe from any goroutine.
type TopicsMeter struct {
	Subscriptions, Published, Lost, Gaps, Skipped, BrokerFailures atomic.Int64

	refused [publishRefusals]atomic.Int64
	aborted [subscriberAborts]atomic.Int64
}

var topicsMeters sharedMeters[TopicsMeter]

// TopicsNamed returns the meter for the Name of a Topics, which may be empty.
func TopicsNamed(name string) *TopicsMeter { return topicsMeters.get(cmp.Or(name, "default")) }

// Refuse counts a message.
func (m *TopicsMeter) Refuse(why PublishRefusal) { m.refused[why].Add(1) }

// Abort counts a subscriber.
func (m *TopicsMeter) Abort(why SubscriberAbort) { m.aborted[why].Add(1) }

// AllTopics returns the process's, by name.
func AllTopics() map[string]Topics {
	return readAll(&topicsMeters, func(m *TopicsMeter) Topics {
		return Topics{
			Subscriptions: m.Subscriptions.Load(), Published: m.Published.Load(), Lost: m.Lost.Load(),
			Gaps: m.Gaps.Load(), Skipped: m.Skipped.Load(), BrokerFailures: m.BrokerFailures.Load(),
			Refused: byReason[PublishRefusal](m.refused[:]), Aborted: byReason[SubscriberAbort](m.aborted[:]),
		}
	})
}

// Unused reports whether nothing is subscribed, and nothing has been counted.
func (t Topics) Unused() bool {
	counted := t.Subscriptions + t.Published + t.Gaps + t.Skipped + t.BrokerFailures
	for _, counts := range []map[string]int64{t.Refused, t.Aborted} {
		for _, n := range counts {
			counted += n
		}
	}
	return counted == 0
}
