package rollup

import (
	"cmp"
	"maps"
	"slices"

	"github.com/nodedrift/nodedrift/drift"
	"github.com/nodedrift/nodedrift/internal/kube"
)

// Warning is something that went unchecked or was taken on trust, or a risky setting.
type Warning struct {
	// Code is stable, unlike the wording. The manual lists the codes.
	Code string `json:"code"`
	// Objects names, as "Kind/name", all that it is about. It is empty for the input as a whole.
	Objects []string `json:"objects"`
	// Message is the whole line, which names only the first few of Objects.
	Message string `json:"message"`
}

// evaluation is the answering of one question, which has warnings of its own.
type evaluation struct {
	*index
	// warnings has the objects that each topic is about.
	warnings map[topic]map[string]bool
	problems []Problem
}

type topic struct{ code, message string }

func (x *index) evaluate() *evaluation {
	c := &evaluation{index: x, warnings: map[topic]map[string]bool{}}
	if c.Nodes == nil {
		c.warn("NodesNotRead", "", "the input has no Nodes: nodes' do-not-disrupt annotations and NotReady nodes went unchecked")
	}
	if c.Pods == nil {
		c.warn("PodsNotRead", "", "the input has no Pods: PodDisruptionBudgets, pods' do-not-disrupt annotations and what becomes of workloads went unchecked")
	}
	if c.PodDisruptionBudgets == nil {
		c.warn("PodDisruptionBudgetsNotRead", "", "the input has no PodDisruptionBudgets: if the cluster has any, they went unchecked")
	}
	if c.Events == nil && c.EventsV1 == nil {
		c.warn("EventsNotRead", "", "the input has no Events: unschedulable pods, nominated nodes and interruptions went unchecked")
	}
	return c
}

// warn takes "" for the object of a warning about the input as a whole.
func (c *evaluation) warn(code, object, message string) {
	t := topic{code, message}
	if c.warnings[t] == nil {
		c.warnings[t] = map[string]bool{}
	}
	if object != "" {
		c.warnings[t][object] = true
	}
}

func (c *evaluation) passOn(warnings []drift.Warning) {
	for _, w := range warnings {
		c.warn(w.Code, w.Object, w.Message)
	}
}

// sortedWarnings gives one warning for each topic, however many objects it is about, and then the reader's.
func (c *evaluation) sortedWarnings() (lines []string, details []Warning) {
	details = make([]Warning, 0, len(c.warnings)+len(c.Warnings))
	for t, objects := range c.warnings {
		w := Warning{Code: t.code, Objects: slices.Sorted(maps.Keys(objects)), Message: t.message}
		if len(objects) > 0 {
			w.Message = kube.SomeOf(w.Objects) + ": " + w.Message
		}
		details = append(details, w)
	}
	slices.SortFunc(details, func(a, b Warning) int { return cmp.Or(cmp.Compare(a.Message, b.Message), cmp.Compare(a.Code, b.Code)) })
	details = append(details, c.Warnings...)
	lines = make([]string, len(details))
	for i := range details {
		lines[i], details[i].Objects = details[i].Message, append([]string{}, details[i].Objects...)
	}
	return lines, details
}
