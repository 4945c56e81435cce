package demo

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/tenon/tenon/engine"
)

const messagesPerPublisher = 100

// A message is the Nth message of Publisher, counted from 1. The zero message marks the end of a
// broadcast.
type message struct{ Publisher, N int }

// A broadcast is a topology of publishers and subscribers.
type broadcast struct {
	name                    string
	publishers, subscribers int
	pattern                 bool // each publisher has its own channel, and subscribers use the pattern *
}

func runPubSub(ctx context.Context, env *environment) (Output, error) {
	output := Output{
		Description: "Publishers and subscribers are spread over three nodes. Each publisher sends 100 messages.",
		Control:     "an in-memory bus per node, not connected to the other nodes.",
	}
	var localEngines nodeHandles[*engine.Engine]
	for range env.engines {
		localEngine, err := engine.New(engine.Config{})
		if err != nil {
			return Output{}, err
		}
		defer localEngine.Close()
		localEngines = append(localEngines, localEngine)
	}
	for _, b := range []broadcast{
		{"one publisher to 12 subscribers", 1, 12, false},
		{"12 publishers to one subscriber", 12, 1, false},
		{"12 channels to 12 subscribers of the pattern *", 12, 12, true},
	} {
		env.logProgress("%s", b.name)
		actual, err := b.run(ctx, env.engines)
		if err != nil {
			return Output{}, err
		}
		control, err := b.run(ctx, localEngines)
		if err != nil {
			return Output{}, err
		}
		output.Checks = append(output.Checks, setSection(b.name, b.buildChecks(actual, control)...)...)
	}
	return output, nil
}

func (b broadcast) getChannel(e *engine.Engine, publisher int) engine.Channel[message] {
	name := "pubsub/news"
	if b.pattern {
		name = fmt.Sprint(name, "/", publisher)
	}
	return engine.NewChannel(e, name, engine.JSON[message]())
}

type subscription = engine.Subscription[engine.Publication[message]]

func (b broadcast) subscribe(ctx context.Context, e *engine.Engine) (*subscription, error) {
	if b.pattern {
		return engine.SubscribePattern(ctx, e, "*", engine.JSON[message]())
	}
	return b.getChannel(e, 0).Subscribe(ctx)
}

func (b broadcast) run(ctx context.Context, engines nodeHandles[*engine.Engine]) (result broadcastResult, err error) {
	subscriptions := make([]*subscription, b.subscribers)
	for i := range subscriptions {
		if subscriptions[i], err = b.subscribe(ctx, engines.forCaller(i)); err != nil {
			return result, err
		}
		defer subscriptions[i].Close()
	}
	result.received = make([][]message, b.subscribers)
	err = runAllParallel(ctx,
		func(ctx context.Context) (err error) { result.receivers, err = b.publish(ctx, engines); return err },
		func(ctx context.Context) error {
			return runParallel(ctx, b.subscribers, func(ctx context.Context, i int) (err error) {
				result.received[i], err = receiveMessages(ctx, subscriptions[i])
				return err
			})
		})
	return result, err
}

// publish sends all messages, and returns the sum of their receiver counts.
func (b broadcast) publish(ctx context.Context, engines nodeHandles[*engine.Engine]) (int, error) {
	var receivers atomic.Int64
	err := runParallel(ctx, b.publishers, func(ctx context.Context, publisher int) error {
		for n := 1; n <= messagesPerPublisher; n++ {
			receiverCount, err := b.getChannel(engines.forCaller(publisher), publisher).Publish(ctx, message{publisher, n})
			if err != nil {
				return err
			}
			receivers.Add(receiverCount)
		}
		return nil
	})
	for _, e := range engines { // every engine gets the end marker, because the control's buses are not connected
		if err == nil {
			_, err = b.getChannel(e, 0).Publish(ctx, message{})
		}
	}
	return int(receivers.Load()), err
}

// receiveMessages returns the messages before the end marker. It ignores ErrGap, because a gap
// shows in the message count.
func receiveMessages(ctx context.Context, sub *subscription) (messages []message, err error) {
	for {
		switch publication, err := sub.Receive(ctx); {
		case errors.Is(err, engine.ErrGap):
		case err != nil || publication.Payload == message{}:
			return messages, err
		default:
			messages = append(messages, publication.Payload)
		}
	}
}

type broadcastResult struct {
	received  [][]message // indexed by subscriber
	receivers int         // the sum of the counts that Publish returned
}

func (b broadcast) buildChecks(actual, control broadcastResult) []Check {
	deliveries := b.publishers * messagesPerPublisher * b.subscribers
	checks := []Check{
		checkEqual("messages received", deliveries, actual.countReceived()).withControl(control.countReceived()),
		checkEqual("receivers reported to the publishers", deliveries, actual.receivers).withControl(control.receivers),
		checkEqual("subscribers with each publisher's 100, in order", b.subscribers, countIf(actual.received, b.isComplete)).
			withControl(countIf(control.received, b.isComplete)),
	}
	if b.subscribers > 1 {
		checks = append(checks, checkEqual("subscribers that received the same order", b.subscribers, actual.countSameOrder()).withControl(control.countSameOrder()))
	}
	return checks
}

// isComplete reports whether messages contains every published message, in each publisher's order.
func (b broadcast) isComplete(messages []message) bool {
	last := map[int]int{}
	for _, m := range messages {
		if last[m.Publisher]++; m.N != last[m.Publisher] {
			return false
		}
	}
	return len(messages) == b.publishers*messagesPerPublisher
}

func (r broadcastResult) countReceived() int { return len(slices.Concat(r.received...)) }

// countSameOrder counts the subscribers that received the same sequence as the first one.
func (r broadcastResult) countSameOrder() int {
	return countIf(r.received, func(messages []message) bool { return slices.Equal(messages, r.received[0]) })
}
