package main

import (
	"context"
	"maps"
	"slices"
)

type product struct {
	Name  string `json:"name"`
	Cents int    `json:"cents"`
}

// A catalog simulates the database behind the cache.
type catalog map[string]product

func newCatalog() catalog {
	return catalog{"tea": {"Green tea", 450}, "pot": {"Iron teapot", 3900}, "cup": {"Clay cup", 800}}
}

func (c catalog) listIDs() []string { return slices.Collect(maps.Keys(c)) }

func (c catalog) load(_ context.Context, id string) (product, bool, error) {
	p, found := c[id]
	return p, found, nil
}
