// Package controller publishes the library's answers on the objects of a cluster. It decides
// nothing itself.
//
// A [live.Cache] follows the cluster, and its changes wake these queues:
//
//   - evaluation shows the whole cluster to a [rollup.Tracker], and writes the conditions and counts;
//   - snapshots gives each NodeClaim what [snapshot.Revisions] says it was launched from;
//   - retention removes the snapshots that are no longer used;
//   - terminations marks the claims, nodes and pods that are going away;
//   - announcements and holders send Events, about claims and about what holds a rollout.
//
// The cache runs in every replica, so that a new leader knows the recent revisions. The queues run
// only in the leader. Every patch is locked to the version of the object that it was computed from.
package controller
