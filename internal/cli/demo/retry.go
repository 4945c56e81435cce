package demo

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/tenon/tenon/engine"
	"github.com/tenon/tenon/retry"
)

const jobAttempts = 3

func runRetry(ctx context.Context, env *environment) (Output, error) {
	backoff := env.scaleDelay(3 * time.Second)
	env.logProgress("a job that always fails, with a worker on each node")
	job, control := &failingJob{backoff: backoff}, &failingJob{backoff: backoff}
	err := job.run(ctx, env, "retry/jobs", retry.Policy{
		Attempts:  jobAttempts,
		Backoff:   retry.Fixed(backoff),
		OnFailure: job.recordFailure,
		Recover:   job.recordRecovery,
	})
	if err != nil {
		return Output{}, err
	}
	err = control.run(ctx, env, "retry/control", retry.Policy{Attempts: 1})
	return Output{
		Description: fmt.Sprintf("A job that always fails is tried 3 times, %v apart, and then recovered.", backoff),
		Control:     "a worker that tries once, with no OnFailure and no Recover function.",
		Checks:      job.buildChecks(control.jobResult),
	}, err
}

// A failingJob is a job that always fails. It counts attempts and retry callbacks.
type failingJob struct {
	backoff time.Duration

	mu       sync.Mutex
	failedAt time.Time
	jobResult
}

func (j *failingJob) run(ctx context.Context, env *environment, name string, policy retry.Policy) error {
	var queues []engine.Queue[string]
	for _, e := range env.engines {
		queues = append(queues, engine.NewQueue(e, name, engine.String()))
	}
	if _, err := queues[0].Offer(ctx, "invoice-1", "send the invoice", 0); err != nil {
		return err
	}
	counts, err := drainQueue(ctx, engine.Worker[string]{Handler: j.handle, Retry: policy}, queues...)
	j.deadLetters = counts.Dead
	return err
}

func (j *failingJob) handle(context.Context, engine.Delivery[string]) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.delayedRetries += boolToInt(j.attempts > 0 && time.Since(j.failedAt) >= j.backoff)
	j.attempts++
	j.failedAt = time.Now()
	return errors.New("the mail server is down")
}

func (j *failingJob) recordFailure(_ context.Context, failure retry.Failure) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.reportedFailures += boolToInt(failure.Attempt == j.attempts)
}

func (j *failingJob) recordRecovery(context.Context, error) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.recoveries++
	return nil
}

type jobResult struct{ attempts, delayedRetries, reportedFailures, recoveries, deadLetters int }

func (r jobResult) buildChecks(control jobResult) []Check {
	return []Check{
		checkEqual("attempts", jobAttempts, r.attempts).withControl(control.attempts),
		checkEqual("retries that waited for the full backoff", jobAttempts-1, r.delayedRetries).withControl(control.delayedRetries),
		checkEqual("failures reported to OnFailure, in order", jobAttempts, r.reportedFailures).withControl(control.reportedFailures),
		checkEqual("calls of the Recover function", 1, r.recoveries).withControl(control.recoveries),
		checkEqual("jobs left as dead letters", 0, r.deadLetters).withControl(control.deadLetters),
	}
}
