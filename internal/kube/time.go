package kube

import (
	"cmp"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/clock"
)

// Earliest takes the zero time for unknown.
func Earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// Latest takes the zero time for unknown.
func Latest(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// FirstSeen returns when an Event first occurred, in UTC, whichever API wrote it.
func FirstSeen(e *corev1.Event) time.Time {
	return cmp.Or(Earliest(Earliest(e.FirstTimestamp.UTC(), e.EventTime.UTC()), e.LastTimestamp.UTC()), e.CreationTimestamp.UTC())
}

// LastSeen returns when an Event last occurred, in UTC, whichever API wrote it.
func LastSeen(e *corev1.Event) time.Time {
	last := Latest(FirstSeen(e), Latest(e.LastTimestamp.UTC(), e.EventTime.UTC()))
	if e.Series != nil {
		last = Latest(last, e.Series.LastObservedTime.UTC())
	}
	return last
}

// ClockAt answers Karpenter's functions, which only ask the time.
func ClockAt(now time.Time) clock.Clock { return fixedClock{now: now} }

type fixedClock struct {
	clock.Clock
	now time.Time
}

func (c fixedClock) Now() time.Time                  { return c.now }
func (c fixedClock) Since(t time.Time) time.Duration { return c.now.Sub(t) }
