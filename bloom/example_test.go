package bloom_test

import (
	"bytes"
	"fmt"
	"log"
	"strconv"

	"github.com/tenon/tenon/bloom"
)

func Example() {
	f, err := bloom.New(1_000_000, 0.01)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("new:", f.AddString("ada"), f.AddString("ada"))
	fmt.Println("present:", f.ContainsString("ada"), f.ContainsString("grace"))
	// Output:
	// new: true false
	// present: true false
}

func ExampleFilter_ContainsBatch() {
	f, err := bloom.New(1000, 0.001)
	if err != nil {
		log.Fatal(err)
	}
	keys := bytes.Fields([]byte("ada grace edsger"))
	fmt.Println(f.AddBatch(keys[:2]), f.ContainsBatch(keys, nil))
	// Output: 2 [true true false]
}

// A filter grows past its capacity and keeps its rate.
func ExampleFilter_BytesAfter() {
	f, err := bloom.New(1000, 0.01)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("grows for 1,000 keys:", f.BytesAfter(1000) > f.Bytes())
	fmt.Println("grows for 10,000 keys:", f.BytesAfter(10_000) > f.Bytes())
	for i := range 10_000 {
		f.AddString(strconv.Itoa(i))
	}
	fmt.Println("keeps its rate:", f.Rate() <= 0.01)
	// Output:
	// grows for 1,000 keys: false
	// grows for 10,000 keys: true
	// keeps its rate: true
}

// A clone is a snapshot that one goroutine can save while another adds keys.
func ExampleFilter_Clone() {
	f, err := bloom.New(1000, 0.01)
	if err != nil {
		log.Fatal(err)
	}
	f.AddString("before")

	var file bytes.Buffer
	snapshot, saved := f.Clone(), make(chan error)
	go func() {
		_, err := snapshot.WriteTo(&file)
		saved <- err
	}()
	f.AddString("after")
	if err := <-saved; err != nil {
		log.Fatal(err)
	}

	restored, err := bloom.Read(&file)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(restored.ContainsString("before"), restored.ContainsString("after"))
	// Output: true false
}

func ExampleFilter_Union() {
	plan, err := bloom.NewPlan(1000, 0.01) // for the keys of both filters
	if err != nil {
		log.Fatal(err)
	}
	first, second := plan.New(), plan.New()
	first.AddString("ada")
	second.AddString("grace")
	if err := first.Union(second); err != nil {
		log.Fatal(err)
	}
	fmt.Println(first.Count(), first.ContainsString("grace"))
	// Output: 2 true
}
