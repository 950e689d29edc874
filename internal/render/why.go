package render

import (
	"cmp"
	"time"

	"github.com/nodedrift/nodedrift/history"
	"github.com/nodedrift/nodedrift/interruption"
)

// Why says why a node is going away. t is nil for one that is staying.
func Why(name string, t *interruption.Termination, now time.Time) *Document {
	d := &Document{}
	if t == nil {
		d.paragraph(text("%s is staying: nothing shows that it is going away.", name))
		return d
	}
	spans := []span{text("%s is going away: ", name), {string(t.Cause), busy}, evidence(t)}
	if t.Advisory {
		spans[0] = text("%s is not known to be going away, and has an advisory: ", name)
	}
	if !t.Deadline.IsZero() {
		spans = append(spans, text(" Deadline %s.", moment(t.Deadline, now)))
	}
	if t.Message != "" {
		spans = append(spans, text(" %s", t.Message))
	}
	d.paragraph(spans...)
	return d
}

// WhyWaiting is for a node that has drifted, and that Karpenter has not picked yet.
func WhyWaiting(name, claim, reason string) *Document {
	d := &Document{}
	d.paragraph(text("%s is not going away yet. It has drifted (%s), so Karpenter will replace it when its turn comes and nothing holds it: see 'nodedrift explain %s'.", name, reason, claim))
	return d
}

func evidence(t *interruption.Termination) span {
	words := map[interruption.Evidence]string{interruption.Observed: "observed", interruption.Inferred: "inferred"}
	return text(" (%s).", cmp.Or(words[t.Evidence], "no evidence"))
}

func at(t, now time.Time) string {
	if t.IsZero() {
		return ""
	}
	return " at " + moment(t, now)
}

// WhyGone says why a node went.
func WhyGone(name string, t *history.Termination, now time.Time, o Options) *Document {
	d := &Document{}
	d.paragraph(text("%s was deleted%s: ", name, at(t.Time, now)), span{string(t.Cause), busy}, evidence(&t.Termination))
	items := terminationItems(t)
	if len(t.Pods) > 0 {
		items = append(items, bullet(1, text("Evicted: %s", o.some(t.Pods, 5))))
	}
	d.list(items)
	return d
}

// WhyPod says what ended a pod. It goes on from before, which may be nil.
func WhyPod(before *Document, pod string, end *history.PodEnd, now time.Time) *Document {
	d := &Document{}
	if before != nil {
		d, pod = before, "An earlier "+pod
	}
	t := end.Termination
	if t == nil {
		d.paragraph(text("%s ended%s, and no node's termination was involved. %s", pod, at(end.Time, now), end.Message))
		return d
	}
	verb := "went with its node"
	if t.Gone.IsZero() && t.NodeClaim != "" {
		verb = "left a node that is being deleted"
	}
	d.paragraph(text("%s %s%s: ", pod, verb, at(cmp.Or(end.Time, t.Time), now)), span{string(t.Cause), busy}, evidence(&t.Termination))
	d.list(terminationItems(t))
	return d
}

func terminationItems(t *history.Termination) (items []item) {
	for _, fact := range [][2]string{{"Node", t.Node}, {"NodeClaim", t.NodeClaim}, {"NodePool", t.NodePool}, {"Evidence", t.Message}} {
		if fact[1] != "" {
			items = append(items, bullet(1, text("%s: %s", fact[0], fact[1])))
		}
	}
	return items
}
