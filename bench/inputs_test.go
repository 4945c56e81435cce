package bench

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/tenon/tenon/bloom"
)

const (
	batchSize = 100 // keys or messages per batch call
	// keyPrefixBytes is the length of the prefix that each group of batchSize keys shares.
	keyPrefixBytes = keyBytes - 2
)

// callInputs holds the inputs of one call. They are derived from the seed, and are the same for
// every system.
type callInputs struct {
	benchCase
	name string // dataset name
	// keyNamespace separates this dataset's keys from those of other datasets. idNamespace
	// separates the IDs that this call generates from those of other calls.
	keyNamespace, idNamespace uint64
	// keySequence holds the keys concatenated in access order, so that reading the next key causes
	// no CPU cache miss.
	keySequence string
}

func newCallInputs(c callSpec, s benchCase) callInputs {
	in := callInputs{benchCase: s, name: fmt.Sprintf("%s:%d:%d", c.getDatasetName(), s.entries, s.valueBytes)}
	in.keyNamespace, in.idNamespace = uint64(bloom.SumString(in.name))^settings.seed, uint64(bloom.SumString(s.name+c.name))
	random := rand.New(rand.NewPCG(settings.seed, in.idNamespace))
	nextIndex := func() int { return random.IntN(s.entries) }
	if s.zipfExponent > 0 {
		nextIndex = newZipfGenerator(random, s.zipfExponent, s.entries)
	}
	var keySequence []byte
	for range max(s.entries, s.minSequenceLength, 1<<14) {
		keySequence = in.appendKey(keySequence, nextIndex())
	}
	in.keySequence = string(keySequence)
	return in
}

// newZipfGenerator returns a generator of indexes in [0, n), in which index i has a probability
// proportional to (i+1)^-exponent. Unlike rand.Zipf, it accepts an exponent below 1.
func newZipfGenerator(random *rand.Rand, exponent float64, n int) func() int {
	cumulativeWeights, totalWeight := make([]float64, n), 0.0
	for i := range cumulativeWeights {
		totalWeight += math.Pow(float64(i+1), -exponent)
		cumulativeWeights[i] = totalWeight
	}
	return func() int {
		index, _ := slices.BinarySearch(cumulativeWeights, random.Float64()*totalWeight)
		return index
	}
}

// appendKey appends the key with index i. Key prefixes are hashed, so they are not in index order.
func (in callInputs) appendKey(dst []byte, i int) []byte {
	var prefix [8]byte
	binary.BigEndian.PutUint64(prefix[:], (in.keyNamespace+uint64(i/batchSize))*0x9e3779b97f4a7c15)
	return append(hex.AppendEncode(dst, prefix[:keyPrefixBytes/2]), byte('0'+i/10%10), byte('0'+i%10))
}

// newValue returns a newly allocated value, which shares no memory with other values.
func (in callInputs) newValue() string { return strings.Repeat("v", in.valueBytes) }

func (in callInputs) newCaller(number int) *caller {
	return &caller{
		uniqueName:  fmt.Sprint("own:", in.idNamespace, ":", number),
		ids:         newIDGenerator(int(in.idNamespace%(1<<15))<<9 | number),
		value:       in.newValue(),
		keySequence: in.keySequence,
		offset:      len(in.keySequence) / keyBytes * number / in.callers * keyBytes,
		callNumber:  61 * number,
	}
}

// A caller holds the inputs of one goroutine.
type caller struct {
	uniqueName  string      // used by no other caller
	ids         idGenerator // generates unused IDs
	value       string
	keySequence string
	offset      int
	callNumber  int      // selects the writes of a mixed workload; the initial values stagger the callers
	argBuffer   []string // reused for each batch or command
	_           [64]byte // padding against false sharing with the next caller
}

// nextKey returns the next random key of the call's dataset.
func (c *caller) nextKey() string {
	if c.offset == len(c.keySequence) {
		c.offset = 0
	}
	c.offset += keyBytes
	return c.keySequence[c.offset-keyBytes : c.offset]
}

// nextBatch returns batchSize results of next. The slice is valid until c.argBuffer is reused.
func (c *caller) nextBatch(next func() string) []string {
	c.argBuffer = c.argBuffer[:0]
	for range batchSize {
		c.argBuffer = append(c.argBuffer, next())
	}
	return c.argBuffer
}
