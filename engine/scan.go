package engine

import (
	"context"
	"iter"

	"github.com/tenon/tenon/internal/machine"
)

// firstPageSize is small because many callers stop iterating early. Later pages are larger.
const firstPageSize = 128

// scanItems yields the items that op lists for key, reading one page at a time.
func scanItems(ctx context.Context, r reader, op *machine.Op[machine.PageArgs, machine.Page], key machine.Key) iter.Seq2[machine.Item, error] {
	return func(yield func(machine.Item, error) bool) {
		for args := (machine.PageArgs{DB: key.DB, Name: key.Name, Limit: firstPageSize}); ; args.Limit = min(4*args.Limit, 1000) {
			page, err := r.read(ctx, op, args)
			if err != nil {
				yield(machine.Item{}, err)
			}
			for _, item := range page.Items {
				if args.After = item.Name; !yield(item, nil) {
					return
				}
			}
			if !page.More {
				return
			}
		}
	}
}
