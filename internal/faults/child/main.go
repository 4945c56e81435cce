//go:build linux

// Child is the program that the fault harness runs as a member or a client. It cannot run
// standalone.
package main

import (
	"log"

	"github.com/tenon/tenon/internal/faults/process"
)

func main() {
	log.Fatal(process.Main())
}
