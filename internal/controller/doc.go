// Package controller publishes the library's answers on the objects of a cluster. It decides
// nothing itself.
//
// Stores keep trimmed copies of the cluster's objects, and their changes wake five queues:
//
//   - pools evaluates one NodePool at a time, and writes its condition and counts;
//   - classes gathers those evaluations into each NodeClass's condition;
//   - snapshots pairs each NodeClaim with the revisions that it was launched from;
//   - terminations marks the claims, nodes and pods that are going away;
//   - announcements sends Events.
//
// The stores run in every replica, so that a new leader knows the recent revisions. The queues run
// only in the leader. Every patch is locked to the version of the object that it was computed from.
package controller
