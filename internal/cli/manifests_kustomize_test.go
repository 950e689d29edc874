package cli_test

import (
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/nodedrift/nodedrift/drift"
)

const shorterLife = "- {op: replace, path: /spec/template/spec/expireAfter, value: 1h}"

func TestKustomizeFolders(t *testing.T) {
	const plain = "resources: [all.yaml]\n"
	all := steadyManifests(t)
	patched := plain + "patches: [{path: life.yaml, target: {name: general}}]\n"
	for name, tc := range map[string]struct {
		files      map[string]string
		flag, path string
		want       effects
	}{
		"with -k":          {map[string]string{"kustomization.yml": patched, "all.yaml": all, "life.yaml": shorterLife}, "-k", "", ofGeneral(drift.WillDrift)},
		"by its file":      {map[string]string{"Kustomization": patched, "all.yaml": all, "life.yaml": shorterLife}, "-f", "Kustomization", ofGeneral(drift.WillDrift)},
		"an unlisted file": {map[string]string{"kustomization.yaml": plain, "all.yaml": all, "old.yaml": steadyManifests(t, "720h", "1h")}, "-f", "", effects{}},
		"further down, altering nothing": {
			map[string]string{"a/kustomization.yaml": plain + "namespace: karpenter", "a/all.yaml": steadyManifests(t, "720h", "1h"), "b/kustomization.yaml": "resources: [missing.yaml]"},
			"-f", "", ofGeneral(drift.WillDrift),
		},
		"further down, from outside": {
			map[string]string{"apps/a/kustomization.yaml": "resources: [../../base]", "base/kustomization.yaml": plain, "base/all.yaml": steadyManifests(t, "720h", "1h")},
			"-f", "apps", ofGeneral(drift.WillDrift),
		},
		"a Flux Kustomization for other things": {
			map[string]string{"all.yaml": all, "kustomization.yaml": fluxKustomization("target: {kind: Deployment}\n    patch: '[]'\n  - target: {name: podinfo}\n    patch: '[]'")},
			"-f", "", effects{},
		},
		"braces in userData": {map[string]string{"all.yaml": steadyManifests(t, "/opt/agent", "{{ ds.meta_data.region }}")}, "-f", "", ofAll(drift.WillDrift)},
	} {
		t.Run(name, func(t *testing.T) {
			g := NewWithT(t)
			got := runWith(t, "", "plan", "--from", awsSteady, "-o", "json", tc.flag, filepath.Join(folderOf(t, tc.files), tc.path)).effects(g)
			g.Expect(got).To(Equal(tc.want))
		})
	}
}

func fluxKustomization(patch string) string {
	return "apiVersion: kustomize.toolkit.fluxcd.io/v1\nkind: Kustomization\nmetadata: {name: nodes, namespace: flux-system}\nspec:\n  patches:\n  - " + patch + "\n"
}

func TestFoldersThatWouldBeMisread(t *testing.T) {
	all := steadyManifests(t)
	const badPatch = "apiVersion: karpenter.sh/v1\nkind: NodePool\nmetadata: {name: general}\nspec:\n  weight: 101\n"
	const bomb = "a: &a [x,x,x,x,x,x,x,x,x]\nb: &b [*a,*a,*a,*a,*a,*a,*a,*a,*a]\nc: &c [*b,*b,*b,*b,*b,*b,*b,*b,*b]\nd: &d [*c,*c,*c,*c,*c,*c,*c,*c,*c]\n" +
		"e: &e [*d,*d,*d,*d,*d,*d,*d,*d,*d]\nf: &f [*e,*e,*e,*e,*e,*e,*e,*e,*e]\ng: &g [*f,*f,*f,*f,*f,*f,*f,*f,*f]\nh: [*g,*g,*g,*g,*g,*g,*g,*g,*g]\n"
	for name, tc := range map[string]struct {
		files map[string]string
		want  string
	}{
		"a fault in a patch": {map[string]string{"kustomization.yaml": "resources: [all.yaml]\npatches: [{path: p.yaml}]", "all.yaml": all, "p.yaml": badPatch}, "p.yaml:5: NodePool/general: spec.weight"},
		"a missing file":     {map[string]string{"kustomization.yaml": "resources: [gone.yaml]"}, "gone.yaml"},
		"aliases":            {map[string]string{"kustomization.yaml": "resources: [bomb.yaml]", "bomb.yaml": badPatch + bomb}, "aliases expand past the limit"},
		"too many values":    {map[string]string{"kustomization.yaml": "resources: [big.yaml]", "big.yaml": badPatch + "  x: [" + strings.Repeat("a,", 200_000) + "]"}, "limit of 200000 keys"},
		"a chart to inflate": {map[string]string{"kustomization.yaml": "helmCharts: [{name: pools}]"}, "--enable-helm"},
		"a deletion further down": {
			map[string]string{"a/all.yaml": all, "a/kustomization.yaml": "resources: [all.yaml]\npatches: [{patch: '{apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: gpu}, $patch: delete}'}]"},
			"these alter a NodePool",
		},
		"a Component that something else applies": {
			map[string]string{"a/all.yaml": all, "b/kustomization.yaml": "apiVersion: kustomize.config.k8s.io/v1alpha1\nkind: Component\npatches: [{target: {kind: NodePool}, patch: '" + shorterLife + "'}]"},
			"is a Component",
		},
		"Flux, by target":       {map[string]string{"all.yaml": all, "flux.yaml": fluxKustomization("target: {kind: NodePool}\n    patch: '[]'")}, "flux build"},
		"Flux, by name alone":   {map[string]string{"all.yaml": all, "flux.yaml": fluxKustomization("target: {name: 'gen.*'}\n    patch: '[]'")}, "flux build"},
		"Flux, by the patch":    {map[string]string{"all.yaml": all, "flux.yaml": fluxKustomization("patch: '{kind: EC2NodeClass}'")}, "flux build"},
		"Flux, once built":      {map[string]string{"kustomization.yaml": "resources: [flux.yaml]", "flux.yaml": fluxKustomization("target: {group: karpenter.sh}")}, "flux build"},
		"Helm, in quotes":       {map[string]string{"all.yaml": steadyManifests(t, "role: nodes", "role: '{{ .Values.role }}'")}, "helm template"},
		"Helm, without a chart": {map[string]string{"all.yaml": "{{- if true }}\n" + all + "{{- end }}\n"}, "helm template"},
		"Helm, by its chart":    {map[string]string{"Chart.yaml": "name: a", "templates/a/all.yaml": steadyManifests(t, "role: nodes", "role: '{{ $role }}'")}, "helm template"},
	} {
		t.Run(name, func(t *testing.T) {
			NewWithT(t).Expect(runWith(t, "", "plan", "--from", awsSteady, "-f", folderOf(t, tc.files))).To(failWith(tc.want))
		})
	}
}

func TestKustomizeFetchesNothing(t *testing.T) {
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		requests.Add(1)
		w.WriteHeader(http.StatusNotFound)
	}))
	defer server.Close()
	const plugin = "{apiVersion: builtin, kind: PatchTransformer, metadata: {name: p}, path: 'URL'}"
	for _, kustomization := range []string{
		"resources: ['URL']", "bases: ['URL']", "components: ['URL']", "Resources: ['git::URL']", "crds: ['URL']", "configurations: ['URL']",
		"resources: [below]", "namespace: &u 'URL'\nresources: [*u]", "patches: [{path: 'URL'}]", "patchesStrategicMerge: ['URL']",
		"replacements: [{path: 'URL'}]", "openapi: {path: 'URL'}", "configMapGenerator: [{name: a, files: ['key=URL']}]",
		"secretGenerator: [{name: a, envs: ['URL']}]", "transformers: [plugin.yaml]", `transformers: ["` + plugin + `"]`,
	} {
		files := map[string]string{"kustomization.yaml": kustomization, "below/kustomization.yaml": "resources: ['URL']", "plugin.yaml": plugin}
		for name, text := range files {
			files[name] = strings.ReplaceAll(text, "URL", server.URL+"/org/repo")
		}
		NewWithT(t).Expect(runWith(t, "", "plan", "--from", awsSteady, "-k", folderOf(t, files))).To(failWith("is remote"), kustomization)
	}
	NewWithT(t).Expect(runWith(t, "", "plan", "--from", awsSteady, "-k", server.URL+"/org/repo")).To(failWith("not a local folder"))
	NewWithT(t).Expect(requests.Load()).To(BeZero())
}
