package server

import "time"

const (
	// feedRenewal is how often a quiet topic is read, which keeps the broker from forgetting it.
	feedRenewal = time.Minute
	// lateOpening is how long the first read may take before its subscribers are told that they may have missed messages.
	lateOpening = 2 * time.Second
	// feedPageBytes is how much a feed that is behind reads at once.
	feedPageBytes = 1 << 20
)

// brokerFeed brings one topic's messages from the broker to the fanouts, each once and in order, while the topic has
// subscribers in this process. Whatever the watch misses, it reads from the history. Its fields need the topics' lock.
type brokerFeed struct {
	client *brokerClient
	topic  string
	head   Position        // of the last message that it has passed on; zero until the first read
	opened chan struct{}   // closed once head is known, or will never be
	early  []BrokerMessage // arrived during a read, and do not follow head

	cancelRead func() // nil unless a read is due or under way
	readAgain  bool
	renewal    *time.Timer
	closed     bool
	stopWatch  func() // belongs to the client's watches

	begun          time.Time
	failuresBefore int
}

// open needs the lock.
func (b *brokerClient) open(topic string) {
	f := &brokerFeed{client: b, topic: topic, opened: make(chan struct{}), begun: time.Now(), failuresBefore: b.failures}
	b.feeds[topic] = f
	f.renewal = time.AfterFunc(feedRenewal, f.resync)
	f.readSoon()
	b.watches.add(func() { f.stopWatch = b.topics.cfg.Broker.Watch(b.prefix+topic, f.deliver, f.resync) })
}

// close needs the lock.
func (b *brokerClient) close(topic string) {
	f := b.feeds[topic]
	delete(b.feeds, topic)
	f.closed = true
	f.renewal.Stop()
	f.takeEarly()
	if f.cancelRead != nil {
		f.cancelRead()
	}
	if f.head.Epoch == 0 {
		close(f.opened)
	}
	b.watches.add(func() { f.stopWatch() })
}

func (b *brokerClient) resyncTopic(topic string) {
	b.topics.mu.Lock()
	defer b.topics.mu.Unlock()
	b.feeds[topic].readSoon()
}

func (f *brokerFeed) resync() {
	f.client.topics.mu.Lock()
	defer f.client.topics.mu.Unlock()
	f.readSoon()
}

// readSoon needs the lock. It ensures that a read begins after now.
func (f *brokerFeed) readSoon() {
	f.readAgain = true
	switch {
	case f.cancelRead != nil || f.closed:
	case f.head.Epoch == 0:
		f.cancelRead = f.client.opens.add(f.read)
	default:
		f.cancelRead = f.client.reads.add(f.read)
	}
}

func (f *brokerFeed) deliver(m BrokerMessage) {
	b, t := f.client, f.client.topics
	t.mu.Lock()
	defer t.mu.Unlock()
	if f.closed || f.pass(m) {
		return
	}
	if f.cancelRead == nil {
		f.readSoon()
	}
	if b.earlyBytes >= t.cfg.MaxQueued {
		f.readAgain = true
		return
	}
	f.early = append(f.early, m)
	b.earlyBytes += len(m.Topic) + len(m.Data) + messageCost
}

// pass needs the lock. It gives m to the fanouts if that is its turn and they have room. It reports whether they have had m.
func (f *brokerFeed) pass(m BrokerMessage) bool {
	t := f.client.topics
	if m.Position == (Position{f.head.Epoch, f.head.Number + 1}) && !t.behind(f.topic) {
		f.head = m.Position
		t.enqueue(Delivery{Topic: f.topic, Position: m.Position, Data: m.Data}, func() {})
	}
	return m.Position.Epoch == f.head.Epoch && m.Position.Number <= f.head.Number
}

// jumpTo needs the lock.
func (f *brokerFeed) jumpTo(kind DeliveryKind, p Position) {
	f.head = p
	f.client.topics.enqueue(Delivery{Kind: kind, Topic: f.topic, Position: p}, func() {})
}

func (f *brokerFeed) takeEarly() []BrokerMessage {
	early := f.early
	for _, m := range early {
		f.client.earlyBytes -= len(m.Topic) + len(m.Data) + messageCost
	}
	f.early = nil
	return early
}

func (f *brokerFeed) read() {
	t := f.client.topics
	t.mu.Lock()
	from, noRoom := f.head, t.behind(f.topic)
	f.readAgain = false
	t.mu.Unlock()

	var page BrokerPage
	var err error
	switch {
	case from.Epoch == 0:
		page, err = f.client.read(f.topic, from, 0)
	case noRoom:
		time.Sleep(brokerRetry / 10)
		err = t.errBehind()
	default:
		page, err = f.client.read(f.topic, from, feedPageBytes)
	}

	t.mu.Lock()
	defer t.mu.Unlock()
	f.cancelRead = nil
	if f.closed {
		return
	}
	if err != nil || !f.apply(page) || f.readAgain {
		f.readSoon()
	}
	f.renewal.Reset(feedRenewal)
}

// apply needs the lock. It reports whether the feed has caught up.
func (f *brokerFeed) apply(page BrokerPage) (caughtUp bool) {
	early := f.takeEarly()
	switch {
	case f.head.Epoch == 0:
		f.begin(page.Latest, early)
	case f.head.Epoch != page.Latest.Epoch:
		f.jumpTo(DeliveryGap, Position{page.Latest.Epoch, page.Dropped})
	}
	if f.head.Number < page.Dropped {
		for _, m := range early { // which may be all that a short history lacks
			f.pass(m)
		}
	}
	if f.head.Number < page.Dropped {
		f.jumpTo(DeliveryGap, Position{page.Latest.Epoch, page.Dropped})
	}
	for _, m := range page.Messages {
		f.pass(m)
	}
	caughtUp = true
	for _, m := range early {
		caughtUp = f.pass(m) && caughtUp
	}
	return caughtUp && f.head.Number >= page.Latest.Number
}

// begin needs the lock. It sets where the topic's first subscribers start.
func (f *brokerFeed) begin(start Position, early []BrokerMessage) {
	if len(early) > 0 && early[0].Position.Epoch == start.Epoch {
		start.Number = min(start.Number, early[0].Position.Number-1)
	}
	kind := DeliveryStart
	if late := f.client.failures > f.failuresBefore || time.Since(f.begun) > lateOpening; late && start.Number > 0 {
		kind = DeliveryGap // other instances may have published since they subscribed
	}
	f.jumpTo(kind, start)
	close(f.opened)
}
