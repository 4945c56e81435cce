package machine

// A version fixes the set of operations, their semantics and their snapshot
// records. The leader raises it through the log once every member supports the
// new one. Until then a machine must apply entries and write snapshots exactly
// as the older build does, or replicas would diverge during a rolling upgrade
// and an old log would replay to a different state.
const (
	// Version1 is the version of storage format 1.
	Version1 = 1
	// Version2 raises the token counter in every term, evicts cache entries under
	// memory pressure, and gives limiters a memory quota and a counter per limit.
	Version2 = 2

	// Version is the newest version that this build can apply.
	Version = Version2
)
