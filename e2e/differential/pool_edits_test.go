package differential_test

import (
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/samber/lo"
	"sigs.k8s.io/yaml"
)

// object is part of a manifest. Karpenter's types would lose the spelling of durations, and the
// difference between empty and absent.
type object = map[string]any

// editor makes random edits that the API server accepts.
type editor struct {
	*rand.Rand
	build
}

func pick[T any](e editor, from ...T) T { return from[e.IntN(len(from))] }

// some returns at least one of the choices, in any order.
func some[T any](e editor, from ...T) []T {
	from = slices.Clone(from)
	e.Shuffle(len(from), func(i, j int) { from[i], from[j] = from[j], from[i] })
	return from[:1+e.IntN(len(from))]
}

func parse[T any](text string) (value T) {
	lo.Must0(yaml.Unmarshal([]byte(text), &value))
	return value
}

func child(o object, path ...string) object {
	for _, key := range path {
		if o[key] == nil {
			o[key] = object{}
		}
		o = o[key].(object)
	}
	return o
}

func setOrDrop(o object, key string, value any) {
	if o[key] = value; value == nil {
		delete(o, key)
	}
}

// editPool changes one thing in a NodePool's spec, and says what kind of thing.
func (e editor) editPool(spec object) string {
	template := child(spec, "template", "spec")
	kind := pick(e, "labels", "annotations", "taints", "startupTaints", "expireAfter", "terminationGracePeriod", "empty", "order",
		"limits", "weight", "disruption", "nodeClassRef",
		"requirements", "requirements", "requirements", "requirements", "requirements", "requirements")
	switch kind {
	case "labels", "annotations":
		setOrDrop(child(spec, "template", "metadata", kind), pick(e, "release", "example.com/team", "example.com/rank"), pick[any](e, nil, nil, "r1", "r2", "7", ""))
	case "taints", "startupTaints":
		taint := object{"key": pick(e, "dedicated", "example.com/"+strings.ToLower(kind)), "effect": pick(e, "NoSchedule", "NoExecute", "PreferNoSchedule")}
		setOrDrop(taint, "value", pick[any](e, nil, "web", "batch"))
		e.editList(template, kind, taint)
	case "expireAfter":
		setOrDrop(template, kind, pick[any](e, nil, "720h", "43200m", "720h0m0s", "719h60m", "721h", "Never"))
	case "terminationGracePeriod":
		setOrDrop(template, kind, pick[any](e, nil, "1h", "60m", "3600s", "2h", "0s"))
	case "empty":
		e.toggleEmpty(spec)
	case "order":
		for _, key := range []string{"taints", "requirements"} {
			list, _ := template[key].([]any)
			slices.Reverse(list)
		}
	case "limits":
		setOrDrop(spec, kind, pick[any](e, nil, object{}, object{"cpu": "1"}, object{"cpu": int64(1000), "memory": "4Ti"}))
	case "weight":
		setOrDrop(spec, kind, pick[any](e, nil, int64(1), int64(50)))
	case "disruption":
		disruption := child(spec, kind)
		setOrDrop(disruption, "consolidationPolicy", pick[any](e, nil, "WhenEmpty", "WhenEmptyOrUnderutilized"))
		// Each still allows no node to go.
		disruption["budgets"] = parse[any](pick(e, `[{nodes: "0%"}]`, `[{nodes: "0"}, {nodes: "3", reasons: [Drifted]}]`,
			`[{nodes: "0"}, {nodes: "10%", schedule: "@daily", duration: 1h}]`))
	case "nodeClassRef":
		child(template, kind)["name"] = spare
	case "requirements":
		requirement := e.requirement()
		e.editList(template, kind, requirement)
		return requirement["operator"].(string)
	}
	return kind
}

// editList adds the element, and sometimes removes another.
func (e editor) editList(o object, key string, element object) {
	list, _ := o[key].([]any)
	if len(list) > 0 && e.IntN(3) == 0 {
		i := e.IntN(len(list))
		list = slices.Delete(list, i, i+1)
	}
	o[key] = append(list, element)
}

func (e editor) toggleEmpty(spec object) {
	var empty any = []any{}
	parent, key := child(spec, "template", "spec"), pick(e, "taints", "startupTaints", "labels", "annotations")
	if key == "labels" || key == "annotations" {
		parent, empty = child(spec, "template", "metadata"), object{}
	}
	if parent[key] != nil && e.IntN(3) > 0 {
		empty = nil
	}
	setOrDrop(parent, key, empty)
}

func (e editor) requirement() object {
	cpu, zones := e.cpuLabel(), e.zones()
	operator := pick(e, e.operators()...)
	switch operator {
	case "Exists", "DoesNotExist":
		return object{"operator": operator, "key": pick(e, "release", "example.com/rank", "example.com/absent", "topology.kubernetes.io/region", cpu)}
	case "Gt", "Lt", "Gte", "Lte":
		return object{"operator": operator, "key": pick(e, cpu, cpu, cpu, "example.com/rank", "example.com/absent", "release"), "values": []any{pick(e, "0", "2", "3", "4", "7")}}
	}
	choice := pick(e,
		append([]any{"topology.kubernetes.io/zone"}, zones...),
		append([]any{"failure-domain.beta.kubernetes.io/zone"}, zones...),
		append([]any{"topology.ebs.csi.aws.com/zone"}, zones...),
		[]any{"karpenter.sh/capacity-type", "spot", "on-demand"},
		[]any{"kubernetes.io/arch", "amd64", "arm64"},
		[]any{"beta.kubernetes.io/arch", "amd64", "arm64"},
		[]any{"topology.kubernetes.io/region", "us-west-2", "eu-west-1"},
		[]any{cpu, "2", "4", "8"},
		[]any{"release", "r1", "r2"},
		[]any{"example.com/absent", "x", "y"},
	)
	requirement := object{"operator": operator, "key": choice[0], "values": some(e, choice[1:]...)}
	if operator == "In" && e.IntN(4) == 0 {
		requirement["minValues"] = int64(1)
	}
	return requirement
}
