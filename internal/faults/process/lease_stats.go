//go:build linux

package process

// getLeaseStats has its own file, which the upgrade test replaces: the released build has no read
// leases. The process must be open.
func (c *Child) getLeaseStats() (stats LeaseStats) {
	switch c.spec.Role {
	case Member:
		leases := c.node.Stats().ReadLeases
		stats = LeaseStats{LeaderReads: leases.LeaderReads, FollowerReads: leases.Hits, Invalidations: leases.Invalidations}
	case Remote:
		leases := c.engine.ReadLeaseStats()
		stats = LeaseStats{RemoteReads: leases.Hits, Invalidations: leases.Invalidations}
	}
	return stats
}
