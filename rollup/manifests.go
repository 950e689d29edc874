package rollup

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/nodedrift/nodedrift/internal/kube"
	"github.com/nodedrift/nodedrift/provider"
	"github.com/nodedrift/nodedrift/snapshot"
)

// ErrNoManifests keeps a wrong path or a broken template from passing for "no change".
var ErrNoManifests = errors.New("the manifests hold no NodePool or NodeClass")

// ManifestError is a manifest that the API server would refuse.
type ManifestError struct {
	Source string
	Line   int
	// Object is "Kind/name".
	Object string
	// Err names the fields at fault.
	Err error
}

func (e *ManifestError) Error() string {
	return fmt.Sprintf("%s: %s: %v", Manifest{Source: e.Source, Line: e.Line}.place(), e.Object, e.Err)
}

func (e *ManifestError) Unwrap() error { return e.Err }

func (m Manifest) place() string {
	if m.Line > 0 {
		return m.Source + ":" + strconv.Itoa(m.Line)
	}
	return m.Source
}

type manifests struct {
	pools   map[string]poolManifest
	classes map[v1.NodeClassReference]Manifest
}

// poolManifest has its defaults, in both forms.
type poolManifest struct {
	Manifest
	pool *v1.NodePool
}

func (c *evaluation) readManifests(all []Manifest) (manifests, error) {
	out := manifests{pools: map[string]poolManifest{}, classes: map[v1.NodeClassReference]Manifest{}}
	classGroups := map[string][]string{} // by kind
	for _, pool := range c.pools {
		ref := kube.ClassOf(pool)
		classGroups[ref.Kind] = append(classGroups[ref.Kind], ref.Group)
	}
	all = slices.DeleteFunc(slices.Clone(all), func(m Manifest) bool { return m.Object == nil })
	slices.SortStableFunc(all, func(a, b Manifest) int { return cmp.Or(cmp.Compare(a.Source, b.Source), cmp.Compare(a.Line, b.Line)) })
	seen := map[v1.NodeClassReference]Manifest{}
	for _, m := range all {
		ref := kube.ReferenceTo(m.Object)
		isPool := ref.Kind == "NodePool" && ref.Group == "karpenter.sh"
		if !isPool && !strings.HasSuffix(ref.Kind, "NodeClass") && !slices.Contains(classGroups[ref.Kind], ref.Group) {
			continue
		}
		var err error
		first, twice := seen[ref]
		switch groups := classGroups[ref.Kind]; {
		case ref.Name == "":
			err = field.Required(field.NewPath("metadata", "name"), "must be a string")
		case len(validation.IsDNS1123Subdomain(ref.Name)) > 0:
			err = field.Invalid(field.NewPath("metadata", "name"), ref.Name, "may hold only a-z, 0-9, '-' and '.'")
		case twice && first.Object.GetAPIVersion() == m.Object.GetAPIVersion() && equality.Semantic.DeepEqual(first.Object.Object["spec"], m.Object.Object["spec"]):
			continue
		case twice:
			err = fmt.Errorf("%s has a different manifest for the same object: keep one", first.place())
		case isPool:
			out.pools[ref.Name], err = c.readPool(m)
		case len(groups) > 0 && !slices.Contains(groups, ref.Group) && c.classes[ref] == nil:
			err = field.Invalid(field.NewPath("apiVersion"), m.Object.GetAPIVersion(), "the cluster's group for this kind is "+slices.Min(groups))
		default:
			out.classes[ref], err = m, c.checkClass(m.Object)
		}
		if err != nil {
			return out, &ManifestError{m.Source, m.Line, kube.ClassName(ref), err}
		}
		seen[ref] = m
		for _, key := range slices.Sorted(maps.Keys(m.Object.Object)) {
			if !slices.Contains([]string{"apiVersion", "kind", "metadata", "spec", "status"}, key) {
				c.warn("FieldOutsideSpec", kube.ClassName(ref), fmt.Sprintf("field %q is outside its spec and has no effect: check the indentation", key))
			}
		}
	}
	if len(seen) == 0 {
		return out, ErrNoManifests
	}
	return out, nil
}

// checkSpec returns the spec with its defaults. What the live object already has passes, since a
// newer Karpenter may allow more than ours.
func checkSpec(f provider.Field, manifest, live *unstructured.Unstructured) (any, error) {
	path := field.NewPath("spec")
	if manifest.Object["spec"] == nil && f.Type == provider.Object {
		return nil, field.Required(path, "")
	}
	spec := f.WithDefaults(manifest.Object["spec"])
	errs := f.Validate(path, spec)
	if live != nil {
		errs = without(errs, f.Validate(path, f.WithDefaults(live.Object["spec"])))
	}
	if len(errs) > 0 {
		return nil, errs.ToAggregate()
	}
	return spec, nil
}

func without(errs, accepted field.ErrorList) field.ErrorList {
	return slices.DeleteFunc(errs, func(err *field.Error) bool {
		return slices.ContainsFunc(accepted, func(other *field.Error) bool { return other.Error() == err.Error() })
	})
}

func (c *evaluation) checkClass(class *unstructured.Unstructured) error {
	gvk, live := class.GroupVersionKind(), c.classes[kube.ReferenceTo(class)]
	rules, hashVersion := c.Options.Providers.For(gvk.GroupKind()), ""
	if live != nil {
		hashVersion = snapshot.ClassObject(live, c.Options.Providers).HashVersion
	}
	ofGroup := slices.IndexFunc(c.Options.Providers, func(r *provider.Rules) bool { return r.NodeClass.Group == gvk.Group })
	if live == nil && ofGroup >= 0 && !slices.Contains(c.Options.Providers, rules) {
		return field.NotSupported(field.NewPath("kind"), gvk.Kind, []string{c.Options.Providers[ofGroup].NodeClass.Kind})
	}
	served := live != nil && live.GetAPIVersion() == class.GetAPIVersion()
	if !served && len(rules.APIVersions) > 0 && !slices.Contains(rules.APIVersions, gvk.Version) {
		return field.Invalid(field.NewPath("apiVersion"), class.GetAPIVersion(), "the version must be "+strings.Join(rules.APIVersions, " or "))
	}
	if _, isMap := class.Object["spec"].(map[string]any); !isMap && class.Object["spec"] != nil {
		return field.TypeInvalid(field.NewPath("spec"), field.OmitValueType{}, "must be a mapping")
	}
	if class.Object["spec"] == nil {
		class = &unstructured.Unstructured{Object: map[string]any{"spec": map[string]any{}}}
	}
	_, err := checkSpec(rules.SpecAt(hashVersion), class, live)
	return err
}

func (c *evaluation) readPool(m Manifest) (poolManifest, error) {
	name := m.Object.GetName()
	if version := m.Object.GetAPIVersion(); version != "karpenter.sh/v1" {
		return poolManifest{}, field.NotSupported(field.NewPath("apiVersion"), version, []string{"karpenter.sh/v1"})
	}
	spec, err := checkSpec(provider.NodePoolSpec(), m.Object, c.rawPools[name])
	if err != nil {
		return poolManifest{}, err
	}
	if err := c.checkConsolidateAfter(m.Object); err != nil {
		return poolManifest{}, err
	}
	m.Object = &unstructured.Unstructured{Object: map[string]any{"spec": spec}}
	pool := &v1.NodePool{}
	data, err := json.Marshal(m.Object.Object)
	if err == nil {
		// Case-sensitive, like the API server: a misspelt field must not pass for a real one.
		err = utiljson.Unmarshal(data, pool)
	}
	if err != nil {
		return poolManifest{}, err
	}
	pool.Name = name
	errs := checkPoolRules(pool)
	if live := c.pools[name]; live != nil {
		errs = without(errs, checkPoolRules(live))
		before, after := kube.ClassOf(live), kube.ClassOf(pool)
		if before.GroupKind() != after.GroupKind() || (live.Spec.Replicas == nil) != (pool.Spec.Replicas == nil) {
			c.warn("ImmutableField", "NodePool/"+name, "the API server refuses to change the kind of its class or to add or remove replicas: the pool would have to be replaced")
		}
	}
	if len(errs) > 0 {
		return poolManifest{}, errs.ToAggregate()
	}
	return poolManifest{m, pool}, nil
}

// warnOfUnknownFields is for a new pool, which has no live one to differ from.
func (c *evaluation) warnOfUnknownFields(m poolManifest) {
	known := snapshot.PoolObject(m.pool)
	written := known
	written.Spec, _ = m.Object.Object["spec"].(map[string]any)
	for _, change := range snapshot.Diff(known, written, snapshot.Options{}) {
		if change.Effect == provider.EffectUnknown {
			c.warn("UnknownField", "NodePool/"+m.pool.Name, "nodedrift does not know "+change.Path+": it is misspelt, or from a newer Karpenter")
		}
	}
}

// checkConsolidateAfter covers a field that only Karpenter 1.15 lets a manifest leave out. A live
// pool that has the default may be on that version, and an apply would leave its value in place anyway.
func (c *evaluation) checkConsolidateAfter(manifest *unstructured.Unstructured) error {
	written, _, _ := unstructured.NestedFieldNoCopy(manifest.Object, "spec", "disruption")
	if disruption, present := written.(map[string]any); !present || disruption["consolidateAfter"] != nil {
		return nil
	}
	if live := c.pools[manifest.GetName()]; live != nil {
		if after := live.Spec.Disruption.ConsolidateAfter.Duration; after != nil && *after == 0 {
			c.warn("ConsolidateAfterMissing", "NodePool/"+live.Name, "spec.disruption lacks consolidateAfter, which Karpenter requires before 1.15: add it")
			return nil
		}
	}
	return field.Required(field.NewPath("spec", "disruption", "consolidateAfter"), "Karpenter requires it before 1.15, where it defaults to 0s")
}

// checkPoolRules covers what the CRD says in CEL.
func checkPoolRules(pool *v1.NodePool) field.ErrorList {
	var errs field.ErrorList
	spec := field.NewPath("spec")
	template := spec.Child("template")
	restricted := func(path *field.Path, key string) {
		domain, _, _ := strings.Cut(key, "/")
		if key == corev1.LabelHostname || strings.HasSuffix(domain, "karpenter.sh") && key != v1.CapacityTypeLabelKey {
			errs = append(errs, field.Invalid(path, key, "Karpenter reserves this label"))
		}
	}
	for _, key := range slices.Sorted(maps.Keys(pool.Spec.Template.Labels)) {
		path, value := template.Child("metadata", "labels", key), pool.Spec.Template.Labels[key]
		restricted(path, key)
		for _, problem := range validation.IsValidLabelValue(value) {
			errs = append(errs, field.Invalid(path, value, problem))
		}
	}
	if ref := kube.ClassOf(pool); ref.Group == "" || ref.Kind == "" || ref.Name == "" {
		errs = append(errs, field.Required(template.Child("spec", "nodeClassRef"), "group, kind and name must not be empty"))
	}
	for i, r := range pool.Spec.Template.Spec.Requirements {
		path := template.Child("spec", "requirements").Index(i)
		restricted(path.Child("key"), r.Key)
		switch r.Operator {
		case corev1.NodeSelectorOpIn:
			if len(r.Values) == 0 || r.MinValues != nil && len(r.Values) < *r.MinValues {
				errs = append(errs, field.Invalid(path.Child("values"), r.Values, "operator In needs at least one value, and at least minValues"))
			}
		case corev1.NodeSelectorOpGt, corev1.NodeSelectorOpLt, v1.NodeSelectorOpGte, v1.NodeSelectorOpLte:
			if n, err := strconv.Atoi(strings.Join(r.Values, ",")); err != nil || n < 0 {
				errs = append(errs, field.Invalid(path.Child("values"), r.Values, "operator "+string(r.Operator)+" needs one whole number that is not negative"))
			}
		}
	}
	for i, b := range pool.Spec.Disruption.Budgets {
		if len(slices.Compact(slices.Sorted(slices.Values(b.Reasons)))) < len(b.Reasons) {
			errs = append(errs, field.Invalid(spec.Child("disruption", "budgets").Index(i).Child("reasons"), b.Reasons, "a reason may be named only once"))
		}
		if (b.Schedule == nil) != (b.Duration == nil) {
			errs = append(errs, field.Required(spec.Child("disruption", "budgets").Index(i), "schedule and duration go together"))
		}
	}
	if pool.Spec.Replicas != nil {
		if pool.Spec.Weight != nil {
			errs = append(errs, field.Forbidden(spec.Child("weight"), "a pool with replicas has no weight"))
		}
		for _, resource := range slices.Sorted(maps.Keys(pool.Spec.Limits)) {
			if resource != "nodes" {
				errs = append(errs, field.Forbidden(spec.Child("limits", string(resource)), "a pool with replicas can limit only nodes"))
			}
		}
	}
	return errs
}
