package machine

import (
	"container/list"

	"github.com/tenon/tenon/internal/clock"
	"github.com/tenon/tenon/internal/glob"
	"github.com/tenon/tenon/internal/validate"
	"github.com/tenon/tenon/internal/wire"
)

// OpPublish publishes a message, and returns the number of matching subscriptions.
var OpPublish = declareOp(83, "publish", Write, transactionStep|scriptCommand, func(m *Machine, _ clock.Timestamp, a Publish) (Int, error) {
	return Int(m.Publish(a.Channel, a.Payload)), nil
}).withCachedTimeIf(alwaysTrue).withNoOp(func(Publish) bool { return true }, evaluateUnsubscribedPublish)

// Publish is OpPublish, which cannot fail.
func (m *Machine) Publish(channel, payload string) (receivers int64) {
	var event *Event
	m.subscriptions.forEachSubscriber(m.subscriptions.getChannelList(channel), channel, func(s *subscription) {
		if receivers++; event == nil {
			event = m.newEvent()
			*event = Event{Name: channel, Value: payload}
		}
		m.sendEvent(s, event)
	})
	return receivers
}

// Publish is the argument of OpPublish.
type Publish struct{ Channel, Payload string }

func (a *Publish) fields(c *wire.Codec) {
	wire.String(c, &a.Channel)
	wire.String(c, &a.Payload)
}

func (a Publish) check() error { return a.Check() }

// Check validates the arguments of OpPublish.
func (a Publish) Check() error {
	if err := validate.CheckName("channel name", a.Channel); err != nil {
		return err
	}
	return validate.CheckSize("payload", len(a.Payload), validate.MaxValue)
}

// getChannelList returns channel's subscriptions, excluding patterns, or nil. It caches the list
// for the next publication, so reads, which run concurrently, must not call it.
func (index *subscriptionIndex) getChannelList(channel string) *list.List {
	if index.cachedList == nil || index.cachedChannel != channel {
		index.cachedList, index.cachedChannel = index.lists[Channel][channel], channel
	}
	return index.cachedList
}

// forEachSubscriber visits the subscriptions in direct, and then the pattern subscriptions that
// match channel.
func (index *subscriptionIndex) forEachSubscriber(direct *list.List, channel string, visit func(*subscription)) {
	for s := range iterateSubscriptions(direct) {
		visit(s)
	}
	if index.patternCount == 0 {
		return
	}
	for s := range iterateSubscriptions(index.lists[Pattern][""]) {
		if glob.Match(s.Name, channel) {
			visit(s)
		}
	}
}
