// Package faults tests Tenon's guarantees on real processes, under a seeded schedule of faults, in
// the style of Jepsen. See docs/guarantees.md for the method. The runs are tests behind the build
// tag "faults", and need Linux.
//
// Package history has the checkers, workload the clients, network the fault-injecting proxy,
// process the control of child processes, and failpoint the failpoints of the instrumented build.
package faults
