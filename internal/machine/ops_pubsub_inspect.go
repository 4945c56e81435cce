package machine

import (
	"fmt"
	"slices"

	"github.com/tenon/tenon/internal/clock"
	"github.com/tenon/tenon/internal/glob"
	"github.com/tenon/tenon/internal/validate"
	"github.com/tenon/tenon/internal/wire"
)

// A ChannelName is the argument of pub/sub introspection operations: a channel name or a pattern.
type ChannelName string

func (n ChannelName) check() error {
	return validate.CheckSize("channel name", len(n), validate.MaxName)
}
func (n *ChannelName) fields(c *wire.Codec) { wire.String(c, n) }

// OpChannels lists the channels that match a pattern and have a subscriber.
var OpChannels = declareOp(110, "channel_list", Read, pipelineCommand|scriptCommand, func(m *Machine, _ clock.Timestamp, pattern ChannelName) (Page, error) {
	var names []string
	for name := range m.subscriptions.lists[Channel] {
		if glob.Match(string(pattern), name) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	var page pageBuilder
	for _, name := range names {
		if !page.add(Item{Name: name}) {
			return Page{}, fmt.Errorf("%w: the channels' names have over %d bytes", validate.ErrTooLarge, validate.MaxRequest)
		}
	}
	return page.Page, nil
}).withScanCost(func(m *Machine, _ clock.Timestamp, pattern ChannelName, _ int) int {
	return len(m.subscriptions.lists[Channel]) * getPatternWeight(string(pattern))
})

// OpCountSubscribers counts a channel's subscriptions, excluding pattern subscriptions.
var OpCountSubscribers = declareOp(111, "channel_count_subscribers", Read, pipelineCommand|scriptCommand, func(m *Machine, _ clock.Timestamp, name ChannelName) (Int, error) {
	if list := m.subscriptions.lists[Channel][string(name)]; list != nil {
		return Int(list.Len()), nil
	}
	return 0, nil
})

// OpCountPatterns counts the distinct patterns that have a subscriber.
var OpCountPatterns = declareOp(112, "channel_count_patterns", Read, pipelineCommand, func(m *Machine, _ clock.Timestamp, _ None) (Int, error) {
	patterns := map[string]bool{}
	for s := range iterateSubscriptions(m.subscriptions.lists[Pattern][""]) {
		patterns[s.Name] = true
	}
	return Int(len(patterns)), nil
}).withScanCost(func(m *Machine, _ clock.Timestamp, _ None, _ int) int {
	return m.subscriptions.patternCount
})
