package differential_test

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"os"
	"reflect"
	"slices"
	"testing"
	"time"

	awsv1 "github.com/aws/karpenter-provider-aws/pkg/apis/v1"
	"github.com/awslabs/operatorpkg/status"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/nodedrift/nodedrift/e2e/internal/stack"
)

const (
	// spare names a pool without nodes and, on AWS, its class.
	spare = "spare"
	// unjudged is written over what Karpenter owns, to see it written again.
	unjudged = "Unjudged"
)

// cluster applies edits, and finds out when Karpenter has said all that it will say about them.
type cluster struct {
	*stack.Stack
	*WithT
	t     *testing.T
	build build
	// applied holds the last spec of each object.
	applied object
}

// observed is one pool once Karpenter has judged it.
type observed struct {
	class  *awsv1.EC2NodeClass
	claims []*v1.NodeClaim
	// stored has these and the pool as the API server gave them. Go's types lose what is empty.
	stored []object
}

// lasting keeps objects to the end. The whole stack goes then, which is quicker than draining its nodes.
type lasting struct{ testing.TB }

func (lasting) Cleanup(func()) {}

func startCluster(t *testing.T, b build) *cluster {
	c := &cluster{Stack: stack.New(t, b.Options), WithT: NewWithT(t), t: t, build: b, applied: object{}}
	c.SetDefaultEventuallyTimeout(stack.Timeout)
	c.SetDefaultEventuallyPollingInterval(100 * time.Millisecond)
	c.NewPool(lasting{t}, stack.PoolOptions{Name: spare})
	return c
}

// launch gives each walk its pool and its two nodes, and returns the names of their claims, oldest first.
func (c *cluster) launch(walks []*walk) map[string][]string {
	pools := lo.Map(walks, func(w *walk, _ int) *stack.Pool { return c.NewPool(lasting{c.t}, stack.PoolOptions{Name: w.pool}) })
	for _, w := range walks {
		for _, manifest := range w.current.manifests(w.pool) {
			c.patch(&unstructured.Unstructured{Object: manifest}, untrack)
		}
	}
	claims := map[string][]string{}
	for age := range 2 {
		c.apply(walks, func(w *walk) specs { return w.narrowed(age) })
		for _, pool := range pools {
			pool.Scale(c.t, age+1)
		}
		for _, pool := range pools {
			pool.AwaitNodes(c.t, age+1)
			for _, claim := range pool.Claims(c.t) {
				claims[pool.Name] = lo.Uniq(append(claims[pool.Name], claim.Name))
			}
		}
	}
	for _, pool := range pools {
		for _, claim := range pool.Claims(c.t) {
			c.patch(&claim, untrack)
			// Karpenter would look at each heartbeat.
			c.patch(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: claim.Status.NodeName}}, annotate(stack.FrozenAnnotation, "true"))
		}
	}
	return claims
}

// apply replaces the specs, and returns when Karpenter's cache holds them with their new hashes and status.
func (c *cluster) apply(walks []*walk, of func(*walk) specs) map[string]*observed {
	for _, w := range walks {
		for _, manifest := range of(w).manifests(w.pool) {
			if key, spec := fmt.Sprint(manifest["kind"], w.pool), manifest["spec"]; !reflect.DeepEqual(c.applied[key], spec) {
				c.patch(&unstructured.Unstructured{Object: manifest}, jsonPatch("replace", "/spec", spec))
				c.applied[key] = spec
			}
		}
	}
	ca := base64.StdEncoding.EncodeToString(lo.Must(os.ReadFile(c.Config.CAFile)))
	out := map[string]*observed{}
	for _, w := range walks {
		o := &observed{}
		out[w.pool] = o
		await(c, o, w.pool, func(pool *v1.NodePool) bool { return pool.Annotations[v1.NodePoolHashAnnotationKey] == pool.Hash() })
		if c.build.AWS {
			// The status is written all at once, and looking for subnets never fails.
			o.class = await(c, o, w.pool, func(class *awsv1.EC2NodeClass) bool {
				return class.Annotations[awsv1.AnnotationEC2NodeClassHash] == class.Hash(&ca) &&
					condition(class, awsv1.ConditionTypeSubnetsReady).ObservedGeneration == class.Generation
			})
		}
	}
	c.awaitCache(&v1.NodePool{}, v1.NodePoolHashAnnotationKey)
	if c.build.AWS {
		c.awaitCache(&awsv1.EC2NodeClass{}, awsv1.AnnotationEC2NodeClassHash)
	}
	return out
}

// awaitCache spoils the hash of the spare object of a kind. A watch delivers changes in order, so when
// Karpenter mends it, it has seen every earlier change of that kind.
func (c *cluster) awaitCache(o client.Object, hashKey string) {
	o.SetName(spare)
	c.patch(o, annotate(hashKey, unjudged))
	c.Eventually(func() (string, error) {
		err := c.Client.Get(c.t.Context(), client.ObjectKeyFromObject(o), o)
		return o.GetAnnotations()[hashKey], err
	}).ShouldNot(Equal(unjudged))
}

// settle applies the walks' current specs, and has Karpenter judge each claim afresh.
//
// A verdict that stays the same leaves no trace. So each claim gets a Consolidatable condition, which
// Karpenter removes in the very write that holds its verdict on drift. Drifted itself is never touched.
func (c *cluster) settle(walks []*walk, claims map[string][]string) map[string]*observed {
	out := c.apply(walks, func(w *walk) specs { return w.current })
	spoil := jsonPatch("add", "/status/conditions/-", status.Condition{
		Type: v1.ConditionTypeConsolidatable, Status: metav1.ConditionUnknown, Reason: unjudged, LastTransitionTime: metav1.Now(),
	})
	for _, name := range lo.Flatten(lo.Values(claims)) {
		c.Expect(c.Client.Status().Patch(c.t.Context(), &v1.NodeClaim{ObjectMeta: metav1.ObjectMeta{Name: name}}, spoil)).To(Succeed())
	}
	for pool, o := range out {
		for _, name := range claims[pool] {
			o.claims = append(o.claims, await(c, o, name, func(claim *v1.NodeClaim) bool {
				return condition(claim, v1.ConditionTypeConsolidatable).Reason != unjudged
			}))
		}
	}
	return out
}

func (c *cluster) patch(o client.Object, patch client.Patch) {
	c.t.Helper()
	c.Expect(c.Client.Patch(c.t.Context(), o, patch)).To(Succeed(), "%s", lo.Must(patch.Data(o)))
}

// untrack stops the API server from tracking who owns an object's fields, a large part of each write.
var untrack = jsonPatch("replace", "/metadata/managedFields", []object{{}})

func annotate(key, value string) client.Patch {
	return client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, key, value))
}

func jsonPatch(op, path string, value any) client.Patch {
	return client.RawPatch(types.JSONPatchType, lo.Must(json.Marshal([]object{{"op": op, "path": path, "value": value}})))
}

// await reads an object until it is done, and adds it to what is stored.
func await[T any](c *cluster, o *observed, name string, done func(*T) bool) (typed *T) {
	c.t.Helper()
	stored := &unstructured.Unstructured{}
	stored.SetGroupVersionKind(lo.Must(c.Client.GroupVersionKindFor(any(new(T)).(runtime.Object))))
	c.Eventually(func(g Gomega) bool {
		typed = new(T)
		g.Expect(c.Client.Get(c.t.Context(), client.ObjectKey{Name: name}, stored)).To(Succeed())
		g.Expect(runtime.DefaultUnstructuredConverter.FromUnstructured(stored.Object, typed)).To(Succeed())
		return done(typed)
	}).Should(BeTrue(), func() string { return fmt.Sprint("waiting for Karpenter to handle ", stored) })
	o.stored = append(o.stored, stored.Object)
	return typed
}

func condition(o status.Object, conditionType string) status.Condition {
	conditions := o.GetConditions()
	if i := slices.IndexFunc(conditions, func(c status.Condition) bool { return c.Type == conditionType }); i >= 0 {
		return conditions[i]
	}
	return status.Condition{}
}
