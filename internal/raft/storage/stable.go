package storage

import (
	"fmt"
	"sync"

	"github.com/tenon/tenon/internal/wire"
)

// The keys that hashicorp/raft uses in its stable store.
const (
	keyTerm      = "CurrentTerm"
	keyVoteTerm  = "LastVoteTerm"
	keyCandidate = "LastVoteCand"
)

// A HardState is the term and vote that Raft requires to be durable.
type HardState struct {
	Term      uint64
	VoteTerm  uint64
	Candidate []byte
}

// Fields encodes or decodes h.
func (h *HardState) Fields(c *wire.Codec) {
	wire.Uint(c, &h.Term)
	wire.Uint(c, &h.VoteTerm)
	wire.String(c, &h.Candidate)
}

// A StableStore implements [raft.StableStore] on the vote file.
type StableStore struct {
	save     func([]byte) error
	watchdog Watchdog

	mu    sync.Mutex
	saved HardState
	// Raft sets a vote's term and then its candidate. They are saved atomically: after a crash
	// between two writes, the previous candidate would get the new term's vote without a check of
	// its log.
	pendingVoteTerm uint64
}

// NewStableStore returns a store that persists its encoded [HardState] with save.
func NewStableStore(save func([]byte) error, watchdog Watchdog) *StableStore {
	return &StableStore{save: save, watchdog: watchdog}
}

// Fields decodes the saved state into s, before Raft uses s.
func (s *StableStore) Fields(c *wire.Codec) { s.saved.Fields(c) }

// GetHardState returns the last saved state.
func (s *StableStore) GetHardState() HardState {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.saved
}

// GetCurrentTerm returns the last saved term.
func (s *StableStore) GetCurrentTerm() uint64 { return s.GetHardState().Term }

// GetUint64 implements [raft.StableStore].
func (s *StableStore) GetUint64(key []byte) (uint64, error) {
	if string(key) == keyVoteTerm {
		return s.GetHardState().VoteTerm, nil
	}
	return s.GetCurrentTerm(), checkKey(key, keyTerm)
}

// Get implements [raft.StableStore].
func (s *StableStore) Get(key []byte) ([]byte, error) {
	return s.GetHardState().Candidate, checkKey(key, keyCandidate)
}

// SetUint64 implements [raft.StableStore].
func (s *StableStore) SetUint64(key []byte, value uint64) error {
	if string(key) == keyVoteTerm {
		s.pendingVoteTerm = value
		return nil
	}
	h := s.GetHardState()
	if err := checkKey(key, keyTerm); err != nil || h.Term == value {
		return err
	}
	h.Term = value
	if err := s.SaveHardState(h); err != nil {
		s.watchdog.StopAndExitGoroutine(err)
	}
	return nil
}

// Set implements [raft.StableStore].
func (s *StableStore) Set(key, value []byte) error {
	if err := checkKey(key, keyCandidate); err != nil {
		return err
	}
	return s.SaveHardState(HardState{Term: s.GetCurrentTerm(), VoteTerm: s.pendingVoteTerm, Candidate: value})
}

// SaveHardState persists h. A failure stops the node.
func (s *StableStore) SaveHardState(h HardState) error {
	err := s.watchdog.StopOnError("save the vote", s.save(wire.Marshal(h.Fields)))
	if err == nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.saved = h
	}
	return err
}

func checkKey(key []byte, expected string) error {
	if string(key) != expected {
		return fmt.Errorf("the Raft library stores an unknown key, %q", key)
	}
	return nil
}
