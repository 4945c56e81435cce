package machine

import "github.com/tenon/tenon/internal/wire"

// A Scope is a part of the state that an engine can lease, or that a write may change. An empty Name
// or Item matches every name or item. Two scopes overlap if all their parts match.
type Scope struct {
	Kind ScopeKind
	DB   uint8  // of a KeyScope that has a Name
	Name string // of a key, cache or filter
	Item string // a hash field or a cache key
}

// A ScopeKind is the namespace of a [Scope].
type ScopeKind uint8

// The kinds of scope.
const (
	KeyScope ScopeKind = iota + 1
	CacheScope
	FilterScope
	// GuardScope is the fact that every value of the cache Name has its key in the filter Item.
	GuardScope
)

// Fields encodes or decodes s.
func (s *Scope) Fields(c *wire.Codec) {
	wire.Uint(c, &s.Kind)
	wire.Uint(c, &s.DB)
	wire.String(c, &s.Name)
	wire.String(c, &s.Item)
}

// GetParent returns the scope of all the items under s.Name.
func (s Scope) GetParent() Scope {
	s.Item = ""
	return s
}

// NewFilterScope returns the scope of the filter called name.
func NewFilterScope(name string) Scope { return Scope{Kind: FilterScope, Name: name} }

func (k Key) getScope() Scope      { return Scope{Kind: KeyScope, DB: k.DB, Name: k.Name} }
func (f Field) getScope() Scope    { return Scope{KeyScope, f.DB, f.Name, f.Field} }
func (k CacheKey) getScope() Scope { return Scope{Kind: CacheScope, Name: k.Cache, Item: k.Key} }

func (a CacheGet) getGuardScope() Scope { return Scope{Kind: GuardScope, Name: a.Cache, Item: a.Guard} }
