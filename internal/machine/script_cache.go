package machine

import (
	"crypto/sha1"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"

	"github.com/tenon/tenon/internal/clock"
	"github.com/tenon/tenon/internal/validate"
	"github.com/tenon/tenon/internal/wire"
)

const (
	// scriptBytes is the accounted overhead of a loaded script, excluding its source.
	scriptBytes = 128

	// Beyond these limits, the oldest evictable scripts are evicted.
	maxEvictableScripts     = 500
	maxEvictableScriptBytes = 2 * validate.MaxValue
)

// A scriptCache holds the sources of the loaded scripts.
type scriptCache struct {
	sources   map[Digest]Script
	evictable []Digest // oldest first
	bytes     int64
}

func (c *scriptCache) clone() scriptCache {
	return scriptCache{maps.Clone(c.sources), slices.Clone(c.evictable), c.bytes}
}

func (c *scriptCache) add(digest Digest, s Script) {
	if c.sources == nil {
		c.sources = map[Digest]Script{}
	}
	c.sources[digest] = s
	c.bytes += s.getAccountedBytes()
}

// addEvictable adds a script that may be evicted.
func (c *scriptCache) addEvictable(digest Digest, s Script) {
	c.add(digest, s)
	c.evictable = append(c.evictable, digest)
	var bytes int64
	for _, d := range c.evictable {
		bytes += c.sources[d].getAccountedBytes()
	}
	for len(c.evictable) > maxEvictableScripts || bytes > maxEvictableScriptBytes {
		oldest := c.evictable[0]
		freed := c.sources[oldest].getAccountedBytes()
		delete(c.sources, oldest)
		c.evictable, c.bytes, bytes = c.evictable[1:], c.bytes-freed, bytes-freed
	}
}

func (c *scriptCache) writeRecords(w recordWriter) {
	for _, digest := range slices.Sorted(maps.Keys(c.sources)) {
		if !slices.Contains(c.evictable, digest) {
			w.writeRecord(tagScript, new(c.sources[digest]).fields)
		}
	}
	for _, digest := range c.evictable {
		w.writeRecord(tagCachedScript, new(c.sources[digest]).fields)
	}
}

// A Script is Lua source code.
type Script string

func (s Script) getAccountedBytes() int64 { return int64(scriptBytes + len(s)) }
func (s Script) check() error             { return validate.CheckSize("script", len(s), validate.MaxValue) }
func (s *Script) fields(c *wire.Codec)    { wire.String(c, s) }

// Digest returns the SHA-1 digest that identifies s once it is loaded.
func (s Script) Digest() Digest {
	sum := sha1.Sum([]byte(s))
	return Digest(hex.EncodeToString(sum[:]))
}

// A Digest is the SHA-1 of a script, in lower-case hexadecimal.
type Digest string

func (d Digest) check() error          { return validate.CheckSize("digest", len(d), validate.MaxName) }
func (d *Digest) fields(c *wire.Codec) { wire.String(c, d) }

// OpLoadScript stores a script until [OpFlushScripts].
var OpLoadScript = declareOp(114, "script_load", Write, pipelineCommand, func(m *Machine, _ clock.Timestamp, s Script) (None, error) {
	digest := s.Digest()
	m.scripts.evictable = slices.DeleteFunc(m.scripts.evictable, func(d Digest) bool { return d == digest })
	return None{}, m.addScriptIfAbsent(digest, s, m.scripts.add)
}).withOverlayLoader((*Overlay).loadScriptBySource)

// OpCacheScript stores a script that newer ones may evict.
var OpCacheScript = declareOp(118, "script_cache", Write, pipelineCommand, func(m *Machine, _ clock.Timestamp, s Script) (None, error) {
	return None{}, m.addScriptIfAbsent(s.Digest(), s, m.scripts.addEvictable)
}).withOverlayLoader((*Overlay).loadScriptBySource)

// addScriptIfAbsent calls add unless s is already loaded or would exceed the memory limit.
func (m *Machine) addScriptIfAbsent(digest Digest, s Script, add func(Digest, Script)) error {
	if _, loaded := m.scripts.sources[digest]; loaded {
		return nil
	}
	err := m.checkMemoryLimit(s.getAccountedBytes())
	if err == nil {
		add(digest, s)
	}
	return err
}

// OpHasScript reports whether a script is loaded.
var OpHasScript = declareOp(115, "script_exists", Read, pipelineCommand, func(m *Machine, _ clock.Timestamp, d Digest) (Bool, error) {
	_, loaded := m.scripts.sources[d]
	return Bool(loaded), nil
}).withOverlayLoader((*Overlay).loadScript)

// OpFlushScripts deletes every script.
var OpFlushScripts = declareOp(116, "script_flush", Write, pipelineCommand|scriptCommand, func(m *Machine, _ clock.Timestamp, _ FlushScripts) (None, error) {
	m.scripts = scriptCache{}
	return None{}, nil
}).withOverlayMerger((*Overlay).mergeScriptFlush)

// FlushScripts is the argument of OpFlushScripts.
type FlushScripts struct{ None }

// OpEval runs a script, as a command of a [Pipeline]. Scripts run on the leader, in an [Overlay],
// and never during apply, where one that exhausted memory would crash every replica at every
// replay. So an OpEval is applied only if the leader had no [Interpreter], and then it fails.
var OpEval = declareOp(117, "script", Write, pipelineCommand, func(*Machine, clock.Timestamp, Eval) (EncodedReply, error) {
	return nil, fmt.Errorf("%w: the leader runs no scripts; its program must call resp.EnableScripts", validate.ErrUnsupported)
})

// Eval is the argument of OpEval.
type Eval struct {
	Source     Script
	Digest     Digest // if set, the loaded script to run instead of Source
	Keys, Args []string
	DB         uint8
	ReadOnly   bool
	Protocol   uint8 // RESP version of the reply
}

func (a Eval) check() error {
	return validate.FirstError(a.Source.check(), a.Digest.check(), Database(a.DB).check(), validate.CheckSize("script input", wire.Size(a.fields), validate.MaxRequest))
}

func (a *Eval) fields(c *wire.Codec) {
	a.Source.fields(c)
	a.Digest.fields(c)
	wire.List(c, &a.Keys, validate.MaxRequest, stringFields)
	wire.List(c, &a.Args, validate.MaxRequest, stringFields)
	wire.Uint(c, &a.DB)
	wire.Bool(c, &a.ReadOnly)
	wire.Uint(c, &a.Protocol)
}

// An EncodedReply is a script's reply, encoded in RESP.
type EncodedReply []byte

func (p *EncodedReply) fields(c *wire.Codec) { wire.String(c, p) }

// An Interpreter runs a script on an overlay, and enforces its own time and memory limits. The
// script's writes are discarded unless keep is true. A host calls it for one script at a time.
type Interpreter func(o *Overlay, script *Eval) (reply EncodedReply, keep bool)

// A ScriptHost is a [Backend] whose process may be the one that runs scripts.
type ScriptHost interface {
	// SetInterpreter is a no-op if the host already has an interpreter.
	SetInterpreter(Interpreter)
}
