package bench

import (
	"context"
	"strconv"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenon/tenon/engine"
	"github.com/tenon/tenon/raftstore"
)

// An orderTimeoutQueue delivers orders when their payment timeouts expire.
type orderTimeoutQueue struct {
	submit func(sequence []string, timeouts map[string]time.Duration)
	// nextExpired waits for the next timeout, and returns the kind of its order.
	nextExpired func() string
}

// TestOrdersOnRabbitMQ submits three kinds of order in every permutation. RabbitMQ expires only the
// message at the head of a queue, so a long timeout blocks the shorter ones behind it (head-of-line
// blocking). Tenon delivers in due-time order.
func TestOrdersOnRabbitMQ(t *testing.T) {
	// A tenth of the real timeouts.
	timeouts := map[string]time.Duration{"regular": time.Second, "VIP": 2 * time.Second, "enterprise": 3 * time.Second}
	dueOrder := []string{"regular", "VIP", "enterprise"}
	sequences := [][]string{
		{"regular", "VIP", "enterprise"},
		{"regular", "enterprise", "VIP"},
		{"VIP", "regular", "enterprise"},
		{"VIP", "enterprise", "regular"},
		{"enterprise", "regular", "VIP"},
		{"enterprise", "VIP", "regular"},
	}
	addr := startRabbit(t, 1)
	node := openNode(t, raftstore.Config{})
	ctx := contextWithTimeout(t)

	// Each sequence has its own queues, so that all timeouts run concurrently.
	var rabbitQueues, tenonQueues []orderTimeoutQueue
	for i, sequence := range sequences {
		name := "orders" + strconv.Itoa(i)
		rabbitQueues = append(rabbitQueues, newRabbitOrderQueue(ctx, t, addr, name))
		tenonQueues = append(tenonQueues, newTenonOrderQueue(ctx, t, node.Engine(), name))
		rabbitQueues[i].submit(sequence, timeouts)
		tenonQueues[i].submit(sequence, timeouts)
	}
	for i, sequence := range sequences {
		var rabbitOrder, tenonOrder []string
		for range sequence {
			rabbitOrder = append(rabbitOrder, rabbitQueues[i].nextExpired())
			tenonOrder = append(tenonOrder, tenonQueues[i].nextExpired())
		}
		t.Logf("submitted %s; RabbitMQ delivered %s; Tenon delivered %s",
			strings.Join(sequence, ", "), strings.Join(rabbitOrder, ", "), strings.Join(tenonOrder, ", "))
		assert.Equal(t, sequence, rabbitOrder)
		assert.Equal(t, dueOrder, tenonOrder)
	}
}

// newRabbitOrderQueue publishes orders, each with its own TTL, to a queue without consumers.
// Expired orders reach the consumer through a dead-letter exchange.
func newRabbitOrderQueue(ctx context.Context, t *testing.T, addr, name string) orderTimeoutQueue {
	exchange, expired := name+".dead-letters", name+".expired"
	channel := dialRabbit(t, addr)
	require.NoError(t, channel.ExchangeDeclare(exchange, amqp.ExchangeFanout, true, false, false, false, nil))
	declareQueue(t, channel, name, amqp.Table{"x-dead-letter-exchange": exchange})
	declareQueue(t, channel, expired, nil)
	require.NoError(t, channel.QueueBind(expired, "", exchange, false, nil))
	deliveries := consumeQueue(t, channel, expired)
	return orderTimeoutQueue{
		submit: func(sequence []string, timeouts map[string]time.Duration) {
			for _, kind := range sequence {
				message := amqp.Publishing{MessageId: kind, Expiration: strconv.FormatInt(timeouts[kind].Milliseconds(), 10)}
				require.NoError(t, publishAndConfirm(ctx, channel, name, message))
			}
		},
		nextExpired: func() string {
			var d amqp.Delivery
			select {
			case d = <-deliveries:
			case <-ctx.Done():
				t.Fatal("RabbitMQ delivered nothing")
			}
			require.NoError(t, d.Ack(false))
			return d.MessageId
		},
	}
}

func newTenonOrderQueue(ctx context.Context, t *testing.T, e *engine.Engine, name string) orderTimeoutQueue {
	q := engine.NewQueue(e, name, engine.String())
	return orderTimeoutQueue{
		// Offer in one batch, because a stall between two offers could change the due-time order.
		submit: func(sequence []string, timeouts map[string]time.Duration) {
			var offers []engine.Offer[string]
			for _, kind := range sequence {
				offers = append(offers, engine.Offer[string]{ID: kind, Delay: timeouts[kind]})
			}
			require.NoError(t, discardResult(q.OfferBatch(ctx, offers)))
		},
		nextExpired: func() string {
			d, err := q.Take(ctx, visibilityTimeout)
			require.NoError(t, err)
			require.NoError(t, d.Ack(ctx))
			return d.ID
		},
	}
}
