package machine

import (
	"fmt"
	"iter"

	"github.com/tenon/tenon/internal/clock"
	"github.com/tenon/tenon/internal/validate"
	"github.com/tenon/tenon/internal/wire"
	"github.com/tenon/tenon/kv"
)

// OpFields returns a page of a hash's fields, in order.
var OpFields = declareOp(56, "field_list", Read, noFlags, func(m *Machine, now clock.Timestamp, a PageArgs) (Page, error) {
	if a.Limit == 0 && a.After == "" && m.isOversizedHash(now, Key{a.DB, a.Name}, true) {
		return Page{}, newOversizedHashError(a.Name)
	}
	fields, err := m.getDatabase(a.DB).Fields(now.Due, a.Name, a.After)
	page := buildPage(fields, a.Limit, func(f kv.Field) Item { return Item{f.Name, f.Value} })
	if page.More && a.Limit == 0 {
		return Page{}, newOversizedHashError(a.Name)
	}
	return page, WrapKeyError(a.Name, err)
}).withScanCost((*Machine).estimateFieldPageCost)

func newOversizedHashError(key string) error {
	return fmt.Errorf("%w: hash %q has over %d bytes; read it a page at a time", validate.ErrTooLarge, key, validate.MaxRequest)
}

// isOversizedHash reports, without reading its fields, whether a hash exceeds one page.
func (m *Machine) isOversizedHash(now clock.Timestamp, key Key, withValues bool) bool {
	size, _ := m.getDatabase(key.DB).MeasureHash(now.Due, key.Name) // a key of another type has no size
	bytes := int64(size.FieldCount)*pageItemBytes + size.NameBytes
	if withValues {
		bytes += size.ValueBytes
	}
	return bytes > validate.MaxRequest
}

// isOversizedScan reports whether a requests all fields of a hash that exceeds one page.
func (m *Machine) isOversizedScan(now clock.Timestamp, a ScanArgs) bool {
	return a.Hash != "" && a.Count == 0 && a.Pattern == "*" && m.isOversizedHash(now, Key{uint8(a.Database), a.Hash}, a.Values)
}

// OpKeys returns a page of the keys that start with Name, in order.
var OpKeys = declareOp(57, "key_list", Read, noFlags, func(m *Machine, now clock.Timestamp, a PageArgs) (Page, error) {
	keys := m.getDatabase(a.DB).Keys(now.Due, a.Name, a.After)
	return buildPage(keys, a.Limit, func(key string) Item { return Item{Name: key} }), nil
}).withScanCost((*Machine).estimateKeyPageCost)

// PageArgs is the argument of OpFields and OpKeys.
type PageArgs struct {
	DB          uint8
	Name, After string
	Limit       int // maximum item count; if 0, only the page's size is limited
}

func (a *PageArgs) fields(c *wire.Codec) {
	wire.Uint(c, &a.DB)
	wire.String(c, &a.Name)
	wire.String(c, &a.After)
	wire.Int(c, &a.Limit)
}

func (a PageArgs) check() error {
	return validate.FirstError(validate.CheckSize("key", len(a.Name), validate.MaxName), validate.CheckSize("key", len(a.After), validate.MaxName))
}

// A Page is part of a list.
type Page struct {
	Items []Item
	More  bool
}

// An Item is a name, with a value if the list has them.
type Item struct{ Name, Value string }

func (item Item) getPageBytes() int { return pageItemBytes + len(item.Name) + len(item.Value) }

func (p *Page) fields(c *wire.Codec) {
	wire.List(c, &p.Items, validate.MaxRequest, func(item *Item, c *wire.Codec) {
		wire.String(c, &item.Name)
		wire.String(c, &item.Value)
	})
	wire.Bool(c, &p.More)
}

// pageItemBytes is an item's overhead in the size of a page, excluding its strings.
const pageItemBytes = 8

// maxPageItems is an upper bound on the item count of a page.
const maxPageItems = validate.MaxRequest / pageItemBytes

// buildPage returns the first page of elements. If limit is 0, only the page's size is limited.
func buildPage[T any](elements iter.Seq[T], limit int, makeItem func(T) Item) Page {
	page := pageBuilder{limit: limit}
	for element := range elements {
		if !page.add(makeItem(element)) {
			break
		}
	}
	return page.Page
}

type pageBuilder struct {
	Page
	limit, bytes int
}

// add appends item unless the page is full, and reports whether it did.
func (p *pageBuilder) add(item Item) bool {
	p.bytes += item.getPageBytes()
	if p.More = p.bytes > validate.MaxRequest || p.limit > 0 && len(p.Items) == p.limit; !p.More {
		p.Items = append(p.Items, item)
	}
	return !p.More
}
