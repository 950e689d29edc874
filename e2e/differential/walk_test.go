package differential_test

import (
	"encoding/json"
	"fmt"
	"hash/fnv"
	"maps"
	"math/rand/v2"
	"reflect"

	"github.com/samber/lo"

	"github.com/nodedrift/nodedrift/e2e/internal/stack"
)

// specs is what Git holds for one pool. Class is nil on the simulated cloud, which hashes none.
type specs struct{ Pool, Class object }

func (s specs) clone() specs { return parse[specs](string(lo.Must(json.Marshal(s)))) }

func (s specs) manifests(name string) []object {
	manifests := []object{{"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": object{"name": name}, "spec": s.Pool}}
	if s.Class != nil {
		manifests = append(manifests, object{"apiVersion": "karpenter.k8s.aws/v1", "kind": "EC2NodeClass", "metadata": object{"name": name}, "spec": s.Class})
	}
	return manifests
}

// A pool has one node from each of a pair of templates and, on AWS, of classes. Where the two differ,
// the older node starts out drifted. The lists' lengths share no factor, so that no two pools are alike.
var (
	templates = [][2]string{
		{`{metadata: {labels: {release: r1, example.com/rank: "3"}}}`, `{metadata: {labels: {release: r2, example.com/rank: "3"}}}`},
		{`{}`, `{metadata: {labels: {}}, spec: {taints: []}}`},
		{
			`{metadata: {annotations: {release: r1}}, spec: {terminationGracePeriod: 1h, expireAfter: Never,
			  taints: [{key: dedicated, value: web, effect: PreferNoSchedule}, {key: other, effect: PreferNoSchedule}]}}`,
			`{metadata: {annotations: {release: r1}}, spec: {terminationGracePeriod: 60m, expireAfter: Never,
			  taints: [{key: other, effect: PreferNoSchedule}, {key: dedicated, value: web, effect: PreferNoSchedule}]}}`,
		},
		{`{metadata: {labels: {release: r1}}, spec: {expireAfter: 43200m}}`, `{metadata: {labels: {release: r1}}}`},
		{`{}`, `{}`},
	}
	classes = [][2]string{
		{`{}`, `{}`},
		{`{}`, `{amiSelectorTerms: [{alias: al2023@` + stack.MidRelease + `}]}`},
		{`{amiSelectorTerms: [{alias: al2023@latest}], tags: {team: web}}`, `{amiSelectorTerms: [{alias: al2023@latest}], tags: {team: batch}}`},
		{`{amiSelectorTerms: [{alias: bottlerocket@v1.46.0}]}`, `{amiSelectorTerms: [{alias: bottlerocket@1.46.0}], metadataOptions: {httpTokens: required}}`},
		{`{amiFamily: AL2023, amiSelectorTerms: [{tags: {channel: stable}}]}`, `{amiFamily: AL2023, amiSelectorTerms: [{tags: {channel: stable}}]}`},
		{
			`{subnetSelectorTerms: [{tags: {tier: private, karpenter.sh/discovery: e2e}}], securityGroupSelectorTerms: [{name: nodes}, {name: databases}],
			  blockDeviceMappings: [{deviceName: /dev/xvda, ebs: {volumeSize: 1Ti}}]}`,
			`{subnetSelectorTerms: [{tags: {tier: private}}], securityGroupSelectorTerms: [{tags: {tier: private}}],
			  blockDeviceMappings: [{deviceName: /dev/xvda, ebs: {volumeSize: 1024Gi}}]}`,
		},
	}
)

// walk is the edits of one pool. They follow from the seed alone, so a run resumes by replaying them.
type walk struct {
	editor
	pool     string
	launched [2]specs
	// previous and current are the two sides of the last edit, and kind says what it was.
	previous, current specs
	kind              string
}

func newWalk(b build, seed uint64, i int) *walk {
	w := &walk{pool: fmt.Sprint("pool-", i)}
	stream := fnv.New64()
	fmt.Fprint(stream, b.name, w.pool)
	w.editor = editor{rand.New(rand.NewPCG(seed, stream.Sum64())), b}
	for age := range w.launched {
		s := specs{Pool: parse[object](`{disruption: {consolidateAfter: Never, budgets: [{nodes: "0"}]}, template: ` + templates[i%len(templates)][age] + `}`)}
		maps.Copy(child(s.Pool, "template", "spec"), object{
			"nodeClassRef": b.classRef(w.pool),
			"requirements": []any{in("kubernetes.io/os", "linux"), in(b.cpuLabel(), "2", "4")},
		})
		if b.AWS {
			discovered := `[` + networkTerms()[0] + `]`
			s.Class = parse[object](`{role: node, amiSelectorTerms: [{alias: al2023@` + stack.OldRelease + `}],
			  subnetSelectorTerms: ` + discovered + `, securityGroupSelectorTerms: ` + discovered + `}`)
			maps.Copy(s.Class, parse[object](classes[i%len(classes)][age]))
		}
		w.launched[age] = s.clone()
	}
	w.current = w.launched[1]
	return w
}

func in(key string, values ...any) object {
	return object{"key": key, "operator": "In", "values": values}
}

// narrowed returns launched specs that leave Karpenter little choice, so that nodes differ in what the
// edits ask about, and in the same way in every run.
func (w *walk) narrowed(age int) specs {
	s := w.launched[age].clone()
	template := child(s.Pool, "template", "spec")
	template["requirements"] = []any{
		in("kubernetes.io/os", "linux"), in(w.cpuLabel(), pick(w.editor, "2", "4")), in("kubernetes.io/arch", pick(w.editor, "amd64", "amd64", "arm64")),
		in("topology.kubernetes.io/zone", pick(w.editor, w.zones()...)), in("karpenter.sh/capacity-type", pick(w.editor, "on-demand", "spot")),
	}
	return s
}

// step makes the next edit, which always changes the manifests. Many start again from specs that have
// nodes: otherwise all would soon stay drifted, and there would be nothing to predict.
func (w *walk) step() {
	for w.previous = w.current; reflect.DeepEqual(w.current, w.previous); {
		roll := w.IntN(10)
		if roll < 8 {
			w.current = pick(w.editor, w.launched[0], w.launched[1], w.launched[1])
		}
		next := w.current.clone()
		switch {
		case roll < 3:
			w.kind = "revert"
		case w.AWS && w.IntN(4) > 0:
			w.kind = w.editClass(next.Class)
		default:
			w.kind = w.editPool(next.Pool)
		}
		w.current = next.clone() // For numbers and lists of the same Go types as the last.
	}
}
