package server

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/rota/rota/internal/base/setting"
	"github.com/rota/rota/server/internal/exchange"
)

// ErrBrokerUnavailable means that a [Broker] failed or did not answer in time. The error also wraps the broker's own.
// An HTTP handler that returns it answers 503.
var ErrBrokerUnavailable = exchange.ErrBrokerUnavailable

// Position is a place in one topic: just after a message, or before the first. The zero Position is no place.
type Position struct {
	// Epoch is never zero. It changes when the topic's numbering starts again, as after a restart.
	Epoch uint64
	// Number grows with each message of an epoch, though not always by one.
	Number uint64
}

// String returns the form that clients are given, which has only letters, digits and a hyphen.
func (p Position) String() string { return string(p.append(nil)) }

// MarshalText returns the form of [Position.String], so that a client can resume from a position that it got as JSON.
func (p Position) MarshalText() ([]byte, error) { return p.append(nil), nil }

// UnmarshalText reads what [Position.MarshalText] wrote. After an error, p is unchanged.
func (p *Position) UnmarshalText(text []byte) error {
	parsed := parsePosition(string(text))
	if parsed == (Position{}) && string(text) != parsed.String() {
		return fmt.Errorf("%.40q is not a position in a topic", text)
	}
	*p = parsed
	return nil
}

func (p Position) append(text []byte) []byte {
	return strconv.AppendUint(append(strconv.AppendUint(text, p.Epoch, 36), '-'), p.Number, 10)
}

// parsePosition returns the zero Position for text that is not one.
func parsePosition(text string) Position {
	first, second, _ := strings.Cut(text, "-")
	epoch, epochErr := strconv.ParseUint(first, 36, 64)
	number, numberErr := strconv.ParseUint(second, 10, 63)
	if epochErr != nil || numberErr != nil || epoch == 0 {
		return Position{}
	}
	return Position{epoch, number}
}

// History bounds the messages that are kept for subscribers that come back. Past any bound the oldest go first.
// The zero History keeps none, unless there is a [Broker]. Otherwise a zero field takes its default.
type History struct {
	_ setting.Growable

	// Messages bounds the messages of one topic. The default is 10,000.
	Messages int
	// Bytes bounds the data of one topic. The default is 8 MiB.
	Bytes int
	// Age bounds how long a message is kept. The default is 10 minutes.
	Age time.Duration
	// TotalBytes bounds all topics together, with their names and bookkeeping. The default is 64 MiB, or twice Bytes if that is more.
	TotalBytes int
}

// BrokerMessage is a message as a [Broker] sees it. Nobody changes Data once it has been handed over, in either direction.
type BrokerMessage struct {
	Topic    string
	Position Position
	Data     []byte
}

// BrokerPage is part of a topic's history, as it was at one instant.
type BrokerPage struct {
	// Latest is the position of the topic's last message, kept or not. Its Number is 0 if there has been none.
	Latest Position
	// Dropped is the Number of the last message that is no longer kept, or 0. Every later one is kept.
	Dropped uint64
	// Messages are consecutive.
	Messages []BrokerMessage
}

// Broker orders and keeps the messages of [Topics] for all instances of a service. [Topics] does the queueing,
// retrying, catching up and reporting of gaps. It calls a Broker from several goroutines at once, and never on a loop.
// Each ctx has a deadline, by which the call must return.
//
// A topic's name may have any bytes, and includes [TopicsConfig.Name]. Append and Read create a topic that does not
// exist, with a random epoch and no messages. Its messages are numbered 1, 2, 3 and so on. One Position must never
// stand for two messages: a broker that may have lost a topic's latest messages starts it again, empty and in a new
// epoch. It should remember a topic's epoch and latest number for keep.Age and five minutes more after the last Append
// or Read. Topics reads each topic that it watches once a minute, and after a failure it
// reads the topic whose name is empty, to learn whether it can write again. No field of keep is zero.
type Broker interface {
	// Append adds the messages to their topics in order, sets the Position of each, passes them to the topics'
	// watchers, and trims the history to keep. After an error, any of them may have been added, but none twice.
	Append(ctx context.Context, batch []BrokerMessage, keep History) error

	// Read returns the kept messages that follow after, or the oldest if after is of another epoch. It stops once they
	// have maxBytes of data, and may stop sooner, but returns at least one if there is one. If maxBytes is 0 it returns none.
	Read(ctx context.Context, topic string, after Position, maxBytes int, keep History) (BrokerPage, error)

	// Watch passes a topic's new messages to deliver, until stop is called. It calls resync each time that the watch
	// has come into force: at first, and after every interruption. Messages may be lost only before a call of resync.
	// Repeats, and calls after stop, do no harm. Watch, stop and both callbacks return without waiting for the network.
	// A Topics has one watch of a topic at a time.
	Watch(topic string, deliver func(BrokerMessage), resync func()) (stop func())

	// Watchers returns how many processes watch a topic, on all instances.
	Watchers(ctx context.Context, topic string) (int, error)
}
